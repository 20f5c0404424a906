"""A TensorFlow checkpoint: an `.index` of entries, and `.data-*` shards that hold their bytes."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial, reduce
from itertools import groupby
from pathlib import Path
from typing import Any

import google_crc32c
import numpy as np

from hubport.errors import SourceError
from hubport.formats.leveldb_table import Cursor, MalformedError, masked, read_table
from hubport.formats.source_file import LFS_POINTER, Checksummed, SourceFile, Span, read_bytes
from hubport.formats.tensor import Array, Tensor, dtype_named
from hubport.formats.tf_protos import DTYPES, STRING, parse
from hubport.formats.view import View, is_shape, lazy_tensor

MAX_SHARDS = 10_000
MAX_STRING_BYTES = 256 << 20
"""Of all strings together: entries may overlap."""
SLICE_KEY_START = b"\0"

Piece = tuple[tuple[int, ...], Tensor]
"""The corner at which a slice starts, and its values."""


@dataclass(frozen=True)
class Bundle:
    prefix: Path
    files: list[Path]
    """The index, then the data shards."""
    tensors: dict[str, Tensor] = field(default_factory=dict)
    """Each is checked against its CRC32C when it is first read."""
    strings: dict[str, bytes] = field(default_factory=dict)
    """The scalar string tensors, such as the object graph."""
    partitioned: dict[str, int] = field(default_factory=dict)
    """The number of slices of each variable that was saved in several, and is joined here."""
    opaque: list[str] = field(default_factory=list)
    """Entries that are not numeric, such as arrays of strings or the state of an iterator."""


def read_bundle(prefix: Path) -> Bundle:
    index_path = Path(f"{prefix}.index")
    if not index_path.is_file():
        raise SourceError(
            f"the checkpoint's index {index_path} is missing",
            hint="a checkpoint is its .index file and all of its .data files",
        )
    return _Reader(prefix, SourceFile(index_path)).read()


class _Reader:
    def __init__(self, prefix: Path, index: SourceFile) -> None:
        self._prefix = prefix
        self._index = index
        self._table = read_table(index)
        if b"" not in self._table:
            raise index.damaged("it has no header")
        header = parse("BundleHeader", self._table.pop(b""), index)
        self._byteorder = "big" if header.endianness else "little"
        self._shards = self._open_shards(header.num_shards)
        self._unused_slices = {k: v for k, v in self._table.items() if k[:1] == SLICE_KEY_START}
        self._string_bytes = 0

    def read(self) -> Bundle:
        bundle = Bundle(self._prefix, [file.path for file in (self._index, *self._shards)])
        for key, value in self._table.items():
            if key.startswith(SLICE_KEY_START):
                continue
            name = key.decode(errors="backslashreplace")
            entry = parse("BundleEntry", value, self._index)
            if entry.dtype in DTYPES and entry.slices:
                bundle.tensors[name] = self._joined(name, key, entry)
                if len(entry.slices) > 1:
                    bundle.partitioned[name] = len(entry.slices)
            elif entry.dtype in DTYPES:
                bundle.tensors[name] = self._tensor(name, entry)
            elif entry.dtype == STRING and not entry.shape.dim:
                bundle.strings[name] = self._string(name, entry)
            else:
                bundle.opaque.append(name)
        return bundle

    def _open_shards(self, count: int) -> Sequence[SourceFile]:
        if not 0 < count <= MAX_SHARDS:
            raise self._index.damaged(f"it declares {count:,} data shards")
        paths = [Path(f"{self._prefix}.data-{n:05}-of-{count:05}") for n in range(count)]
        if missing := [path.name for path in paths if not path.is_file()]:
            more = f" and {len(missing) - 1} more" if missing[1:] else ""
            raise SourceError(
                f"{self._prefix} is missing its data shard {missing[0]}{more}",
                hint="download or copy the whole checkpoint again",
            )
        return [SourceFile(path) for path in paths]

    def _shape(self, name: str, entry: Any) -> tuple[int, ...]:
        shape = tuple(dimension.size for dimension in entry.shape.dim)
        if not is_shape(shape):
            raise self._index.damaged(f"{name} has an impossible shape")
        return shape

    def _span(self, name: str, entry: Any) -> Span:
        if not 0 <= entry.shard_id < len(self._shards) or min(entry.offset, entry.size) < 0:
            raise self._index.damaged(f"{name} lies in no data shard")
        shard: SourceFile = self._shards[entry.shard_id]
        if entry.offset + entry.size > shard.size and shard.lookalike()[0] == LFS_POINTER:
            raise shard.wrong_kind("a data shard")
        return shard.span(entry.offset, entry.size)

    def _tensor(self, name: str, entry: Any) -> Tensor:
        view = View.contiguous(dtype_named(DTYPES[entry.dtype]), self._shape(name, entry))
        if view.nbytes != entry.size:
            raise self._index.damaged(f"the size of {name} does not fit its shape")
        span = self._span(name, entry)
        checked = Checksummed(span, partial(_check_crc, name, span.file, entry.crc32c))
        origin = (span.file.real_path, span.start)
        return lazy_tensor(view, checked, origin=origin, byteorder=self._byteorder)

    def _joined(self, name: str, key: bytes, entry: Any) -> Tensor:
        pieces = []
        for piece in entry.slices:
            # An extent with no length is a whole axis.
            extents = [(e.start, e.length if e.HasField("length") else -1) for e in piece.extent]
            if (stored := self._unused_slices.pop(_slice_key(key, extents), None)) is None:
                raise self._index.damaged(f"a slice of {name} is missing, or is listed twice")
            part = parse("BundleEntry", stored, self._index)
            if part.dtype != entry.dtype:
                raise self._index.damaged(f"the slices of {name} differ in type")
            pieces.append((tuple(start for start, _ in extents), self._tensor(name, part)))
        try:
            return joined(self._shape(name, entry), pieces)
        except MalformedError as error:
            raise self._index.damaged(f"the slices of {name} {error}") from error

    def _string(self, name: str, entry: Any) -> bytes:
        """Stored as its length, the checksum of that length, and its bytes."""
        span = self._span(name, entry)
        self._string_bytes += span.size
        if self._string_bytes > MAX_STRING_BYTES:
            raise span.file.refusal(f"holds more than {MAX_STRING_BYTES >> 20} MiB of strings")
        cursor = Cursor(read_bytes(span, 0, span.size))
        try:
            length = (cursor.varint() & 0xFFFFFFFF).to_bytes(4, "little")
        except MalformedError as error:
            raise span.file.damaged(f"in {name}, {error}") from error
        rest = cursor.take(cursor.remaining)
        _check_crc(name, span.file, entry.crc32c, [memoryview(length + rest)])
        return rest[4:]


def _check_crc(name: str, shard: SourceFile, expected: int, blocks: Iterable[memoryview]) -> None:
    # As arrays, since the library takes no memoryview.
    if masked(reduce(google_crc32c.extend, map(np.asarray, blocks), 0)) != expected:
        raise shard.damaged(f"{name} fails its CRC32C checksum")


def _slice_key(name: bytes, extents: Sequence[tuple[int, int]]) -> bytes:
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
