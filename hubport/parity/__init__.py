"""The proof: what the original computed, against what the converted folder computes."""
