"""Finds which tensor is which when the names do not say. Knows transformers, and no framework."""
