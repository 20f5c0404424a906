"""The families of Flax checkpoints."""
