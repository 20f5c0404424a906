"""The frameworks that checkpoints come from. Each turns a checkpoint into a `Conversion`."""
