"""A SentencePiece model file, read into what matters for segmenting."""

import math
import sys
from collections import defaultdict
from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np
from google.protobuf.message import DecodeError
from sentencepiece.sentencepiece_model_pb2 import ModelProto, TrainerSpec

from hubport.errors import SourceError
from hubport.formats.protobuf import Schema
from hubport.tokenization.text import read_bytes

_Kind = ModelProto.SentencePiece
# Declared as one message, the list of pieces is merged into a list for each of their fields. That
# spares Python an object for each piece.
_COLUMNS = Schema(
    {"Model": "pieces:1:Pieces", "Pieces": "piece:1:*string score:2:*float type:3:*int32"}
)


@dataclass(frozen=True)
class Pieces:
    algorithm: str
    """`unigram`, `bpe`, `char` or `word`."""
    tokens: Sequence[str]
    """Every piece, by the model's own id."""
    unknown: str
    scores: Mapping[str, float]
    """Of the pieces that training found."""
    user_defined: Sequence[str]
    fallback_bytes: Sequence[str]
    disabled: Sequence[str]
    space_is_suffix: bool
    normalizer: Any
    """The file's `NormalizerSpec`."""

    @classmethod
    def read(cls, path: Path) -> "Pieces":
        damaged = SourceError(f"{path} is damaged, or is not a SentencePiece model")
        try:
            model = ModelProto.FromString(read_bytes(path))
            tokens, listed, kinds = _columns(model)
        except DecodeError as error:
            raise damaged from error
        scores = dict(zip(tokens, listed, strict=False))
        if len(scores) < len(model.pieces) or "" in scores:
            raise damaged
        for token in chain.from_iterable(kinds.values()):
            del scores[token]
        # The normalizer comes after the pieces, so a file cut between two fields lacks it.
        is_whole = scores and kinds[_Kind.UNKNOWN] and model.HasField("normalizer_spec")
        if not (is_whole and math.isfinite(sum(scores.values()))):
            raise damaged
        return cls(
            algorithm=TrainerSpec.ModelType.Name(model.trainer_spec.model_type).lower(),
            tokens=tokens,
            unknown=kinds[_Kind.UNKNOWN][0],
            scores=scores,
            user_defined=kinds[_Kind.USER_DEFINED],
            fallback_bytes=kinds[_Kind.BYTE],
            disabled=kinds[_Kind.UNUSED],
            space_is_suffix=model.trainer_spec.treat_whitespace_as_suffix,
            normalizer=deepcopy(model.normalizer_spec),  # a part would keep the whole in memory
        )

    @cached_property
    def alphabet(self) -> frozenset[str]:
        """The characters that are pieces. Every other one is unknown."""
        return frozenset([piece for piece in (*self.scores, *self.user_defined) if len(piece) == 1])

    @cached_property
    def characters(self) -> frozenset[str]:
        """Those that trained pieces are spelled with."""
        is_used = np.zeros(sys.maxunicode + 1, bool)
        is_used[np.frombuffer("".join(self.scores).encode("utf-32-le"), "<u4")] = True
        return frozenset(map(chr, np.flatnonzero(is_used).tolist()))

    def is_within_a_piece(self, character: str) -> bool:
        """Whether a trained piece holds it beside other characters."""
        is_used = character in self.characters
        return is_used and "".join(self.scores).count(character) > (character in self.scores)

    @cached_property
    def joined(self) -> str:
        """Trained and user-defined pieces between spaces, to search all of them at once."""
        return " ".join((*self.scores, *self.user_defined))

    @cached_property
    def incomplete(self) -> list[str]:
        """Pieces that hold an unknown character. Only editing or pruning a model makes these."""
        unknown = self.characters - self.alphabet
        return [piece for piece in self.scores if not unknown.isdisjoint(piece)] if unknown else []

    def merges(self) -> list[tuple[str, str]]:
        """For each piece that BPE can build, best first, the two parts that it is built from.

        SentencePiece ranks results, and tokenizers ranks pairs. They agree because a piece is
        built in any text just as it is on its own, so only one of its splits ever applies.
        """
        if self.algorithm != "bpe":
            return []
        ranked = sorted(self.scores, key=self.scores.__getitem__, reverse=True)
        ranks = {piece: rank for rank, piece in enumerate(ranked)}
        return [merge for piece in ranked if (merge := _last_merge(piece, ranks))]


def _columns(model: Any) -> tuple[list[str], list[float], defaultdict[int, list[str]]]:
    """The tokens, their scores, and by kind those that training did not find."""
    # Written anew, no piece has a field twice. So a column that is long enough is in step.
    model.DiscardUnknownFields()
    columns = _COLUMNS.parse("Model", model.SerializeToString()).pieces
    has_all_scores = len(columns.score) == len(model.pieces)  # a zero may be left out
    scores = columns.score[:] if has_all_scores else [piece.score for piece in model.pieces]
    kinds = defaultdict(list)
    untrained = (piece for piece in model.pieces if piece.type != _Kind.NORMAL)
    count = sum(kind != _Kind.NORMAL for kind in columns.type)
    for piece in islice(untrained, count):  # they mostly come first, so this ends early
        kinds[piece.type].append(piece.piece)
    return columns.piece[:], scores, kinds


def _last_merge(piece: str, ranks: Mapping[str, int]) -> tuple[str, str] | None:
    never = len(ranks)
    parts = list(piece)
    pairs = [ranks.get(piece[at : at + 2], never) for at in range(len(piece) - 1)]
    while len(parts) > 2 and (best := min(pairs)) < never:
        at = pairs.index(best)
        parts[at] += parts.pop(at + 1)
        del pairs[at]
        if at > 0:
            pairs[at - 1] = ranks.get(parts[at - 1] + parts[at], never)
        if at < len(pairs):
            pairs[at] = ranks.get(parts[at] + parts[at + 1], never)
    return (parts[0], parts[1]) if len(parts) == 2 else None
