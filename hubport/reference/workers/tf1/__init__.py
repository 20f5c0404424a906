"""TensorFlow 1 research code: a checkpoint's own graph, or else a forward pass in its place."""
