"""transformers 4's TensorFlow classes."""
