"""All that a subword model can make of any text: its pieces, and their scores or merges."""

from __future__ import annotations

import math
import struct
from dataclasses import dataclass
from typing import Any, Callable, Collection, Iterator, Mapping, Optional, Sequence, Tuple

Merge = Tuple[str, str]
Rank = Callable[[Merge], Optional[float]]

NORMAL, UNKNOWN, CONTROL, USER_DEFINED, UNUSED, BYTE = range(1, 7)
UNIGRAM, BPE = 1, 2


def last_merge(symbols: Sequence[str], rank: Rank) -> Merge | None:
    """The two parts that BPE is left with, when it is about to make one piece of `symbols`.

    A piece is built in any text as it is on its own, so no other merge for it ever applies.
    """
    parts = list(symbols)
    while len(parts) > 2:
        ranks = [math.inf if r is None else r for r in map(rank, zip(parts, parts[1:]))]
        best = min(ranks)
        if best == math.inf:
            return None
        at = ranks.index(best)
        parts[at : at + 2] = [parts[at] + parts[at + 1]]
    return (parts[0], parts[1]) if len(parts) == 2 else None


def live_merges(
    merges: Sequence[Merge], symbols_of: Callable[[str], Sequence[str]] = list
) -> list[Merge]:
    """The merges that a text can reach. `symbols_of` cuts a piece into what BPE starts from."""
    rank = {merge: at for at, merge in enumerate(merges)}.get
    return [merge for merge in merges if last_merge(symbols_of("".join(merge)), rank) == merge]


def letters_for_bytes() -> str:
    """A visible Latin-1 character stands for itself, and the other bytes count on from U+0100."""
    spare = iter(range(256, 512))
    visible = [chr(byte).isprintable() and byte != ord(" ") for byte in range(256)]
    return "".join(chr(byte if visible[byte] else next(spare)) for byte in range(256))


def byte_level_merges(
    ranks: Mapping[Any, int], tokens: Collection[str]
) -> tuple[list[Merge], set[str]]:
    """GPT-2's merges whose parts can be made, best first, and all the tokens that they make."""
    made = {letter for letter in letters_for_bytes() if letter in tokens}
    merges = []
    for merge in sorted(ranks, key=ranks.__getitem__):
        if len(merge) == 2 and made.issuperset(merge):
            merges.append(merge)
            made.add("".join(merge))
    return merges, made


@dataclass
class SentencePieces:
    """The model that a SentencePiece processor has loaded."""

    algorithm: int
    pieces: list[str]
    trained: dict[str, float]
    """The score of each piece that training found."""
    kinds: dict[str, int]
    """The kind of every other piece, such as `CONTROL`."""

    @classmethod
    def of(cls, processor: Any) -> SentencePieces:
        """Parsed here: the API does not show user-defined pieces, and protobuf may be absent."""
        model = cls(UNIGRAM, [], {}, {})
        for number, message in _fields(processor.serialized_model_proto()):
            if number == 1:
                fields = dict(_fields(message))
                piece, kind = fields[1].decode(), fields.get(3, NORMAL)
                model.pieces.append(piece)
                if kind == NORMAL:
                    model.trained[piece] = fields.get(2, 0.0)
                else:
                    model.kinds[piece] = kind
            elif number == 2:
                model.algorithm = dict(_fields(message)).get(3, UNIGRAM)
        return model

    def of_kind(self, kind: int) -> list[str]:
        return [piece for piece, each in self.kinds.items() if each == kind]

    def scores(self) -> dict[str, float] | None:
        """A unigram model's scores, or None. A user-defined piece has a bonus for its length."""
        if self.algorithm != UNIGRAM:
            return None
        bonuses = {piece: 0.1 * (len(piece.encode()) - 1) for piece in self.of_kind(USER_DEFINED)}
        return {**self.trained, **bonuses}

    def merges(self) -> list[Merge] | None:
        """SentencePiece's BPE ranks a pair by the score of the piece that it makes."""
        if self.algorithm != BPE:
            return None if self.algorithm == UNIGRAM else []
        ranked = sorted(self.trained, key=self.trained.__getitem__, reverse=True)
        ranks = {piece: at for at, piece in enumerate(ranked)}

        def rank(pair: Merge) -> int | None:
            return ranks.get(pair[0] + pair[1])

        return [merge for piece in ranked if (merge := last_merge(piece, rank))]


def ends_number_with_comma(piece: str) -> bool:
    """ALBERT and XLNet cut such a piece in two after segmenting."""
    return piece.endswith(",") and piece[-2:-1].isdigit()


def _fields(message: bytes) -> Iterator[tuple[int, Any]]:
    """The numbers and values in a protobuf message: integers, floats and bytes."""
    at, end = 0, len(message)
    while at < end:
        key, at = _varint(message, at)
        value: Any
        if key & 7 == 5:
            value, at = struct.unpack_from("<f", message, at)[0], at + 4
        elif key & 7 == 1:
            value, at = message[at : at + 8], at + 8
        else:
            value, at = _varint(message, at)
            if key & 7 == 2:
                value, at = message[at : at + value], at + value
        yield key >> 3, value


def _varint(message: bytes, at: int) -> tuple[int, int]:
    if message[at] < 0x80:
        return message[at], at + 1
    rest, end = _varint(message, at + 1)
    return message[at] & 0x7F | rest << 7, end
