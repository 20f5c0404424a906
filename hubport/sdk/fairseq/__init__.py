"""What fairseq's families share: its layers, heads, dictionaries and speech encoders."""

from hubport.sources.fairseq import FairseqCheckpoint

__all__ = ["FairseqCheckpoint"]
