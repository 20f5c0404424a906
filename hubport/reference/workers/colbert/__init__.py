"""colbert-ai, and the text preparation of its forks."""
