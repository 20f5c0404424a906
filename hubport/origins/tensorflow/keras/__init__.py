"""Keras weights: those of transformers' TensorFlow classes, and the Model Garden's BERT."""
