"""PEGASUS's text encoder, around the real sentencepiece."""

from __future__ import annotations

import numpy as np
import sentencepiece

from hubport.reference.workers import disclosures, vocabulary
from hubport.reference.workers.kit import File, Probe
from hubport.reference.workers.listing import Listing
from hubport.reference.workers.subword_models import SentencePieces

PAD, END, SENTENCE_MASK, WORD_MASK = range(4)


class TextEncoder:
    def __init__(self, model: File, rows: int) -> None:
        disclosures.patch("PEGASUS's tokenizer: the steps around SentencePiece are reimplemented")
        self._model = sentencepiece.SentencePieceProcessor(model_file=str(model))
        self._shift = 0 if rows == len(self._model) else 103
        self._newline = "<n>" if disclosures.hint("encode_newlines") else "\n"
        self.words = [
            index + self._shift
            for index in range(2, len(self._model))
            if not (self._model.is_control(index) or self._model.is_unknown(index))
        ]

    def encode(self, text: str) -> Probe:
        pieces = self._model.encode(text.replace("\n", self._newline), out_type=str)
        return Probe([text], [*self._ids(text), END], pieces)

    def decode(self, ids: list[int]) -> str:
        pieces = [each - self._shift for each in ids if each > END + self._shift]
        return str(self._model.decode(pieces)).replace(self._newline, "\n")

    def _ids(self, text: str) -> list[int]:
        ids = self._model.encode(text.replace("\n", self._newline))
        return [each + self._shift if each > END else each for each in ids]

    def vocabulary(self, max_length: int) -> vocabulary.Vocabulary:
        """The reserved ids have no names. The masks get those that they have in the paper."""
        model = SentencePieces.of(self._model)
        reserved = ["<mask_1>", "<mask_2>", *[""] * self._shift][: self._shift]
        tokens = [*model.pieces[:2], *reserved, *model.pieces[2:]]
        unknown = self._model.unk_id() + self._shift
        roles = {"pad_token": PAD, "eos_token": END, "unk_token": unknown}
        roles.update({"mask_token": WORD_MASK} if reserved else {})
        ids = [*roles.values(), *([SENTENCE_MASK] if reserved else [])]
        special = {tokens[index]: index for index in ids}
        scores, merges = model.scores(), model.merges()
        whole = vocabulary.Vocabulary(
            roles,
            max_length,
            entries=Listing.of(tokens),
            is_unused=np.array([not token for token in tokens]),
            added=vocabulary.special_tokens(special, self._ids),
            encodings=vocabulary.normalizer_examples(special, self._ids),
            decodings=vocabulary.decodings(self.words, self._ids, self.decode),
            word=vocabulary.plain_word(self.words, self._ids, self.decode),
            options=dict(vocabulary.USUAL_OPTIONS),
            inputs=vocabulary.inputs_of(has_token_types=False),
        )
        lines = [*self._ids("one\nline"), *range(WORD_MASK + 1, 2 + self._shift), self.words[-1]]
        lines = [each for each in lines if each != unknown]
        whole.decodings.append(vocabulary.Example(self.decode(lines), lines))
        if scores is not None:
            whole.scores = vocabulary.Scores.of(list(map(scores.get, tokens)), bars_others=True)
        if merges is not None:
            whole.merges = Listing.of(merges)
        return whole
