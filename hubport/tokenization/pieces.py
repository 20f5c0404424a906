"""A SentencePiece model file, read into what matters for segmenting."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from google.protobuf.message import DecodeError
from sentencepiece.sentencepiece_model_pb2 import ModelProto, TrainerSpec

from hubport.errors import SourceError
from hubport.tokenization.text import read_bytes

_Kind = ModelProto.SentencePiece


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
        except DecodeError as error:
            raise damaged from error
        tokens, scores, kinds = [], {}, defaultdict(list)
        for piece in model.pieces:
            tokens.append(token := piece.piece)
            if piece.type == _Kind.NORMAL:
                scores[token] = piece.score
            else:
                kinds[piece.type].append(token)
        # protobuf returns a piece that is not UTF-8 as bytes.
        if len(set(tokens)) < len(tokens) or "" in tokens or bytes in map(type, tokens):
            raise damaged
        # The normalizer comes after the pieces, so a file cut between two fields lacks it.
        # BigBird's was put together by hand, with no scores, and ends one field sooner.
        last = "normalizer_spec" if any(scores.values()) else "trainer_spec"
        is_whole = scores and kinds[_Kind.UNKNOWN] and model.HasField(last)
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
    def joined(self) -> str:
        """Trained and user-defined pieces between spaces, to search all of them at once."""
        return " ".join((*self.scores, *self.user_defined))

    @cached_property
    def incomplete(self) -> list[str]:
        """Pieces that hold an unknown character. Only editing or pruning a model makes these."""
        unknown = set("".join(self.scores)) - self.alphabet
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
