"""TensorFlow checkpoints whose keys are the names of their variables."""
