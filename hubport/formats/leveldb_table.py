"""A LevelDB table: the sorted keys and values in a TensorFlow checkpoint's `.index` file."""

from collections.abc import Iterator

import google_crc32c

from hubport.formats.source_file import SourceFile, read_bytes
from hubport.formats.view import MAX_TENSORS

MAX_TABLE_BYTES = 256 << 20
"""Of the file, and again of its blocks and of its keys once they are expanded."""

_MAGIC = (0xDB4775248B80FB57).to_bytes(8, "little")
_FOOTER_BYTES = 48
_PLAIN, _SNAPPY = 0, 1


class MalformedError(ValueError):
    """Bytes that do not follow the format. The message completes "the file is damaged: "."""


class Cursor:
    def __init__(self, data: bytes, position: int = 0) -> None:
        self._data = data
        self._position = position

    @property
    def remaining(self) -> int:
        return len(self._data) - self._position

    def take(self, count: int) -> bytes:
        if count > self.remaining:
            raise MalformedError("a record runs past its end")
        self._position += count
        return self._data[self._position - count : self._position]

    def fixed(self, width: int) -> int:
        return int.from_bytes(self.take(width), "little")

    def varint(self) -> int:
        value = 0
        for shift in range(0, 64, 7):
            byte = self.fixed(1)
            value |= (byte & 0x7F) << shift
            if byte < 0x80:
                return value
        raise MalformedError("a number has no end")


def masked(crc: int) -> int:
    """A CRC32C as LevelDB and TensorFlow store it."""
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF


def read_table(file: SourceFile) -> dict[bytes, bytes]:
    if file.size > MAX_TABLE_BYTES:
        raise file.refusal(f"is larger than an index may be ({MAX_TABLE_BYTES >> 20} MiB)")
    data = read_bytes(file, 0, file.size)
    if len(data) < _FOOTER_BYTES or not data.endswith(_MAGIC):
        raise file.wrong_kind("a TensorFlow checkpoint index, or is truncated")
    try:
        return dict(_bounded(_table_entries(data)))
    except MalformedError as error:
        raise file.damaged(str(error)) from error


def _table_entries(data: bytes) -> Iterator[tuple[bytes, bytes]]:
    footer = Cursor(data[-_FOOTER_BYTES:])
    _block(data, footer)  # the metaindex, which TensorFlow leaves empty
    total = 0
    for _, handle in _bounded(_block_entries(_block(data, footer))):
        block = _block(data, Cursor(handle))
        if (total := total + len(block)) > MAX_TABLE_BYTES:  # one block may be listed many times
            raise MalformedError(f"its blocks exceed {MAX_TABLE_BYTES >> 20} MiB")
        yield from _block_entries(block)


def _bounded(entries: Iterator[tuple[bytes, bytes]]) -> Iterator[tuple[bytes, bytes]]:
    """Keys share prefixes and blocks are compressed, so a small file can declare a lot."""
    total, previous = 0, None
    for count, (key, value) in enumerate(entries, start=1):
        if count > MAX_TENSORS:
            raise MalformedError(f"it has more than {MAX_TENSORS:,} entries")
        total += len(key) + len(value)
        if total > MAX_TABLE_BYTES:
            raise MalformedError(f"its entries exceed {MAX_TABLE_BYTES >> 20} MiB")
        if previous is not None and key <= previous:
            raise MalformedError("its keys are out of order")
        previous = key
        yield key, value


def _block(data: bytes, handle: Cursor) -> bytes:
    offset, size = handle.varint(), handle.varint()
    cursor = Cursor(data, offset)
    stored = cursor.take(size + 1)
    if masked(google_crc32c.value(stored)) != cursor.fixed(4):
        raise MalformedError(f"the block at byte {offset:,} fails its CRC32C checksum")
    content, compression = stored[:-1], stored[-1]
    if compression not in (_PLAIN, _SNAPPY):
        raise MalformedError(f"a block has the unknown compression {compression}")
    return _unsnappy(content) if compression == _SNAPPY else content


def _block_entries(block: bytes) -> Iterator[tuple[bytes, bytes]]:
    restarts = int.from_bytes(block[-4:], "little")
    if 4 * (restarts + 1) > len(block):
        raise MalformedError("a block is shorter than its own trailer")
    cursor, key = Cursor(block[: -4 * (restarts + 1)]), b""
    while cursor.remaining:
        shared, unshared, size = cursor.varint(), cursor.varint(), cursor.varint()
        key = key[:shared] + cursor.take(unshared)
        yield key, cursor.take(size)


def _unsnappy(compressed: bytes) -> bytes:
    """Released TensorFlow writes plain blocks, but it reads the Snappy ones of other builds."""
    cursor, out = Cursor(compressed), bytearray()
    size = cursor.varint()
    if size > MAX_TABLE_BYTES:
        raise MalformedError(f"a block declares more than {MAX_TABLE_BYTES >> 20} MiB")
    while cursor.remaining and len(out) <= size:
        upper, kind = divmod(cursor.fixed(1), 4)
        if kind == 0:
            out += cursor.take(1 + (upper if upper < 60 else cursor.fixed(upper - 59)))
            continue
        if kind == 1:
            length, distance = 4 + upper % 8, upper // 8 << 8 | cursor.fixed(1)
        else:
            length, distance = 1 + upper, cursor.fixed(2 if kind == 2 else 4)
        if not 0 < distance <= len(out):
            raise MalformedError("a compressed block copies from before its start")
        start = len(out) - distance
        pattern = out[start : start + length]  # shorter than `length` if the copy overlaps itself
        out += (pattern * (length // len(pattern) + 1))[:length]
    if len(out) != size:
        raise MalformedError("a compressed block is not of its declared size")
    return bytes(out)
