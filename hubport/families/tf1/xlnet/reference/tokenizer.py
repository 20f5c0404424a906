"""The real sentencepiece, between the steps that XLNet puts before and after it."""

from __future__ import annotations

from typing import Any, Mapping

from hubport.reference.workers.kit import Probe, disclosures
from hubport.reference.workers.tensorflow.google_tokenizers import AlbertPieces
from hubport.reference.workers.vocabulary import Example, Vocabulary, special_tokens

CLS, SEP, END_OF_DOCUMENT = 3, 4, 7
"""The original's code fixes these, whatever the SentencePiece model says."""
SPECIAL_IDS = {"bos_token_id": 1, "eos_token_id": 2, "pad_token_id": 5}
_SPACE_MARK = "▁"
_NUMBERS = "In 2000, 2023, 1876, 13, and 3, but not 1,000, 4,500 or 21,096, nor 123,456,789"


class XlnetPieces(AlbertPieces):
    def encode(self, *texts: str) -> Probe:
        first, *others = (self._pieces(self._cleaned(text)) for text in texts)
        segments = [first, *filter(None, others)]
        ids = [each for pieces in segments for each in (*self._model.piece_to_id(pieces), SEP)]
        return Probe(list(texts), [*ids, CLS], [piece for each in segments for piece in each])

    def vocabulary(self, max_length: int) -> Vocabulary:
        def encode(text: str) -> list[int]:
            return self.encode(text).ids[:-2]

        vocabulary = super().vocabulary(max_length)
        vocabulary.added += special_tokens({"<eod>": END_OF_DOCUMENT}, encode)
        vocabulary.encodings += [Example(text, encode(text)) for text in (_NUMBERS, "``a'' '''")]
        vocabulary.options["padding_side"] = "left"
        return vocabulary

    def _roles(self, ids: Mapping[str, int]) -> dict[str, int]:
        return {"bos_token": 1, "eos_token": 2, "cls_token": CLS, "sep_token": SEP, "mask_token": 6}

    def _disclose(self) -> None:
        disclosures.patch("XLNet's tokenizer: the steps around SentencePiece are reimplemented")

    def _cleaned(self, text: str) -> str:
        return super()._cleaned(text.replace("``", '"').replace("''", '"'))

    def _pieces(self, text: str) -> list[str]:
        """A piece such as `2000,` loses its comma, and the number is segmented again."""
        pieces: list[str] = []
        for piece in self._model.encode(text, out_type=str):
            pieces += [*self._number(piece), ","] if self._is_recut(piece) else [piece]
        return pieces

    def _number(self, piece: str) -> Any:
        first, *others = self._model.encode(piece[:-1].replace(_SPACE_MARK, ""), out_type=str)
        if first.startswith(_SPACE_MARK) and not piece.startswith(_SPACE_MARK):
            first = first[1:]
        return [first, *others] if first else others
