"""transformers' side of each model: its classes, and the name and shape of each tensor by role."""
