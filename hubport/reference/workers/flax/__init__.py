"""What runs on JAX."""
