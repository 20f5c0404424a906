"""What fairseq's families share.

Start from `sentence_encoder` for a model like RoBERTa, from `stack` for fairseq's transformer, and
from `speech` for one like wav2vec 2.0. `layers` records options, and `vocabulary` makes tokenizers.
"""

from hubport.sources.fairseq import FairseqCheckpoint

__all__ = ["FairseqCheckpoint"]
