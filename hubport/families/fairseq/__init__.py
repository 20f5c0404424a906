"""Checkpoints that fairseq and its forks saved."""
