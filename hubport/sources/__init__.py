"""A file becomes a `Checkpoint`: names, shapes, options and graph. Nothing here maps a model."""
