"""A partitioned variable: where a checkpoint keeps its slices, and how they are put together."""

from collections.abc import Sequence
from itertools import groupby

import numpy as np

from hubport.formats.leveldb_table import MalformedError
from hubport.formats.tensor import Array, Tensor

SLICE_KEY_START = b"\0"

Piece = tuple[tuple[int, ...], Tensor]
"""The corner at which a slice starts, and its values."""


def slice_key(name: bytes, extents: Sequence[tuple[int, int]]) -> bytes:
    """The index key of the slice with these starts and lengths, in TensorFlow's "ordered code"."""
    escapes = {0x00: b"\x00\xff", 0xFF: b"\xff\x00"}
    escaped = b"".join(escapes.get(byte, bytes([byte])) for byte in name)
    rank = bytes([1, len(extents) % 256]) if extents else b"\0"
    numbers = b"".join(_ordered(number) for extent in extents for number in extent)
    return SLICE_KEY_START + escaped + b"\0\1" + rank + numbers


def joined(shape: tuple[int, ...], pieces: Sequence[Piece]) -> Tensor:
    """The tensor that `pieces` tile."""
    if any({len(corner), len(piece.shape)} != {len(shape)} for corner, piece in pieces):
        raise MalformedError("differ in rank")
    if not _is_grid(shape, [(corner, piece.shape) for corner, piece in pieces if piece.size]):
        raise MalformedError("overlap or leave gaps")
    first = pieces[0][1]
    if len(pieces) == 1:
        return first

    def rows(start: int, stop: int) -> Array:
        start, stop, _ = slice(start, stop).indices(shape[0])
        values = np.empty((max(0, stop - start), *shape[1:]), first.dtype)
        for (top, *corner), piece in pieces:
            low, high = max(start, top), min(stop, top + piece.shape[0])
            if low < high:
                across = (slice(at, at + n) for at, n in zip(corner, piece.shape[1:], strict=True))
                values[low - start : high - start, *across] = piece.rows(low - top, high - top)
        return values

    return Tensor(shape, first.dtype, rows)


def _is_grid(shape: tuple[int, ...], boxes: list[tuple[tuple[int, ...], tuple[int, ...]]]) -> bool:
    """Whether the boxes (corner, shape) form a grid over `shape`, as every partitioner's do."""
    if not shape:
        return len(boxes) == 1
    reached = 0
    for (start, length), band in groupby(sorted(boxes), lambda box: (box[0][0], box[1][0])):
        if start != reached or not _is_grid(shape[1:], [(at[1:], size[1:]) for at, size in band]):
            return False
        reached += length
    return reached == shape[0]


def _ordered(number: int) -> bytes:
    """Two's complement, with as many leading bits flipped as it has bytes."""
    width = (~number if number < 0 else number).bit_length() // 7 + 1
    header = (1 << width) - 1 << 7 * width
    return (number % (1 << 8 * width) ^ header).to_bytes(width, "big")
