"""From source tensors to target tensors, with every one accounted for. Knows no model."""
