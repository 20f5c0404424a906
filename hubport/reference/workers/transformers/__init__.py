"""A model in the layout of transformers, whether TensorFlow or PyTorch runs it."""
