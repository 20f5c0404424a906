"""Mesh TensorFlow itself, configured by the checkpoint's own gin file."""
