"""The inputs of a TensorFlow text model: tokenized texts, or random ids if it has no tokenizer."""

from __future__ import annotations

from typing import Any, Mapping

from .. import text_batches
from ..recording import Probe
from ..text_batches import TokenBatch
from ..wire import Texts
from .google_tokenizers import Tokenizer

WORDS, POSITIONS, TYPES = "word embeddings", "position embeddings", "token type embeddings"


class TextInputs:
    def __init__(self, tokenizer: Tokenizer | None, texts: Texts, rows: Mapping[str, int]) -> None:
        """`rows` has the size of each of the model's tables."""
        self.tokenizer = tokenizer
        self.pad = tokenizer.pad if tokenizer else 0
        self.words, self.max_length, self._types = rows[WORDS], rows[POSITIONS], rows.get(TYPES, 0)
        self._separator = tokenizer.separator if tokenizer else None
        # A model with a single token type has never seen a pair.
        self._texts = [text for text in texts if len(text) == 1 or self._types != 1]

    def probes(self, length: int) -> list[Probe]:
        """The last one has at least `length` tokens."""
        if not self.tokenizer:
            return []
        return text_batches.probes_of(self._texts, self.tokenizer, self.tokenizer.encode, length)

    def batches(self, probes: list[Probe], length: int) -> list[TokenBatch]:
        if not self.tokenizer:
            return text_batches.random_batches(range(self.words), length, self.pad)
        return text_batches.batches_of(probes, length, self.pad, closed=self._separator is not None)

    def arrays(self, batch: TokenBatch) -> dict[str, Any]:
        """The inputs of a batch, under transformers' names."""
        if not self._types:
            return batch.inputs
        types = text_batches.token_types(batch, self._separator, self._types)
        return {**batch.inputs, "token_type_ids": types}
