"""The one harmless way for ids to differ: a unigram model has two best segmentations.

SentencePiece adds scores in float32 along the whole text, and tokenizers in float64 word by word.
Where two segmentations score alike, rounding picks the winner, so each may pick its own.
"""

import json
import math
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

TIE = "a tie between unigram segmentations"
_SCORES: WeakKeyDictionary[Any, dict[str, float]] = WeakKeyDictionary()


def is_tie(tokenizer: Any, texts: Sequence[str], pieces: Sequence[str] | None) -> bool:
    """Whether ties are the whole difference on a text, or on a pair of texts.

    `pieces` are the original's, without the template's tokens. That they have the original's ids
    in this tokenizer is for the caller to check.
    """
    backend = getattr(tokenizer, "backend_tokenizer", None)
    if pieces is None or backend is None or type(backend.model).__name__ != "Unigram":
        return False
    ids = tokenizer(list(texts), add_special_tokens=False, verbose=False)["input_ids"]
    ours = tokenizer.convert_ids_to_tokens([*chain(*ids)])
    theirs = [
        tokenizer.unk_token if backend.model.token_to_id(piece) is None else piece
        for piece in " ".join(pieces).split()
    ]
    if ours == theirs or "".join(ours) != "".join(theirs):
        return False
    spans = list(_aligned(ours, theirs))
    # The same pieces in another order, such as `...` and `.`, tie whatever their scores.
    if all(sorted(one) == sorted(other) for one, other in spans):
        return True
    if not (scores := _trained_scores(tokenizer)):
        return False
    total = 0.0
    for one, other in spans:
        first, second = (math.fsum(scores.get(t, 0.0) for t in span) for span in (one, other))
        # The score of the text so far sets how coarsely float32 rounds each addition.
        total += second
        rounding = float(np.spacing(np.float32(abs(total)))) / 2 * len(one + other)
        is_close = abs(first - second) <= rounding and tokenizer.unk_token not in one + other
        if not (is_close or sorted(one) == sorted(other)):
            return False
    return True


def _trained_scores(tokenizer: Any) -> dict[str, float]:
    """Empty unless they mostly differ, as trained ones do: among flattened ones, anything ties."""
    if tokenizer not in _SCORES:  # a large vocabulary takes a second to read
        scores = dict(json.loads(tokenizer.backend_tokenizer.model.__getstate__())["vocab"])
        _SCORES[tokenizer] = scores if len(set(scores.values())) > len(scores) / 4 else {}
    return _SCORES[tokenizer]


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
