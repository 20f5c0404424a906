"""PEGASUS's reference: its own graph, a forward pass and its text encoder."""
