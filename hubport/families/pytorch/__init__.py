"""Files that torch saved for no framework of its own, and folders in transformers' layout."""
