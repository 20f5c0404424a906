"""The one harmless way for ids to differ: a unigram model has two best segmentations.

SentencePiece adds scores in float32 along the whole text, and tokenizers in float64 word by word.
Where two segmentations score alike, rounding picks the winner, so each may pick its own.
"""

import json
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

TIE = "a tie between unigram segmentations"


def excuse(tokenizer: Any, text: str | tuple[str, str], pieces: Sequence[str] | None) -> str | None:
    """The name of the harmless exception that is the whole difference on `text`, if there is one.

    `pieces` are the original's, without the template's tokens. That they have the original's ids
    in this tokenizer is for the caller to check.
    """
    backend = getattr(tokenizer, "backend_tokenizer", None)
    if pieces is None or backend is None or type(backend.model).__name__ != "Unigram":
        return None
    texts = [text] if isinstance(text, str) else text
    ours = [token for part in texts for token in _tokens_of(tokenizer, part)]
    theirs = [
        tokenizer.unk_token if backend.model.token_to_id(piece) is None else piece
        for piece in " ".join(pieces).split()
    ]
    if ours == theirs or "".join(ours) != "".join(theirs):
        return None
    spans = list(_aligned(ours, theirs))
    if all(map(_is_reordering, spans)):  # known without the scores, which take a second to read
        return TIE
    model, total = _Unigram.of(tokenizer), 0.0
    for span in spans:
        total += model.score(span[1])
        if not (_is_reordering(span) or model.ties(*span, total)):
            return None
    return TIE


def _tokens_of(tokenizer: Any, text: str) -> list[str]:
    ids = tokenizer(text, add_special_tokens=False, verbose=False)["input_ids"]
    return list(tokenizer.convert_ids_to_tokens(ids))


def _is_reordering(span: tuple[list[str], list[str]]) -> bool:
    """As of `...` and `.`, which tie whatever their scores."""
    return sorted(span[0]) == sorted(span[1])


@dataclass(frozen=True)
class _Unigram:
    scores: Mapping[str, float]
    unknown: str
    is_graded: bool
    """Whether scores mostly differ, as trained ones do. Among flattened ones, anything ties."""

    @classmethod
    def of(cls, tokenizer: Any) -> "_Unigram":
        if tokenizer not in _READ:
            model = json.loads(tokenizer.backend_tokenizer.model.__getstate__())
            scores = dict(model["vocab"])
            is_graded = len(set(scores.values())) > len(scores) / 4
            _READ[tokenizer] = cls(scores, tokenizer.unk_token, is_graded)
        return _READ[tokenizer]

    def score(self, span: Sequence[str]) -> float:
        return math.fsum(self.scores.get(token, 0.0) for token in span)

    def ties(self, ours: Sequence[str], theirs: Sequence[str], total: float) -> bool:
        """`total` is the score of the text so far, whose size sets how coarsely float32 rounds."""
        if not self.is_graded or self.unknown in (*ours, *theirs):
            return False
        half_step = float(np.spacing(np.float32(abs(total)))) / 2
        return abs(self.score(ours) - self.score(theirs)) <= half_step * (len(ours) + len(theirs))


_READ: WeakKeyDictionary[Any, _Unigram] = WeakKeyDictionary()


def _aligned(ours: Sequence[str], theirs: Sequence[str]) -> Iterator[tuple[list[str], list[str]]]:
    """Two segmentations of one text, cut wherever both have a boundary."""
    remaining = iter(theirs)
    our_span: list[str] = []
    their_span: list[str] = []
    lead = 0
    for token in ours:
        our_span.append(token)
        lead += len(token)
        while lead > 0:
            their_span.append(next(remaining))
            lead -= len(their_span[-1])
        if lead == 0:
            yield our_span, their_span
            our_span, their_span = [], []
