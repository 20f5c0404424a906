"""Vocabulary files of the original frameworks, as tokenizers that transformers loads."""
