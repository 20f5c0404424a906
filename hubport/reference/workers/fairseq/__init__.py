"""fairseq 0.12.2, as the original of each of its families."""
