"""File formats, as lazy named tensors. Nothing here knows a model."""
