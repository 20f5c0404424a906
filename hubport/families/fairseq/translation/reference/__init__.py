"""Translation and denoising models in the real fairseq."""

from __future__ import annotations

from hubport.reference.workers.wire import ClassifierRequest, FairseqVocabulary, File


class Seq2SeqRequest(ClassifierRequest):
    source: FairseqVocabulary
    target: FairseqVocabulary
    language_list: File | None
    """A multilingual model's `--lang-dict`."""
    has_target_tokenizer: bool
    stores_positions: bool
    """Whether the converted model stores its sinusoids, and so rounds them with its weights."""
