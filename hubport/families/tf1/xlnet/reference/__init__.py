"""The original XLNet: a fine-tuning run's own graph, or else a forward pass in its place."""
