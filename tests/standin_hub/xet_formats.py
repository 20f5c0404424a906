"""Xet's two binary formats. A xorb is a run of chunks; a shard says which chunks make up a file."""

import io
import struct
from dataclasses import dataclass

import lz4.frame

_CHUNK_HEADER_BYTES = 8
_PLAIN, _LZ4, _GROUPED_LZ4 = range(3)

_RECORD_BYTES = 48
_FILE_RECORD = struct.Struct("<32sII8x")
_TERM_RECORD = struct.Struct("<32s8xII")
_END_OF_FILES = b"\xff" * 32
_HAS_PROOFS, _HAS_SHA256 = 1 << 31, 1 << 30


@dataclass(frozen=True)
class Term:
    """Consecutive chunks of one xorb."""

    xorb: str
    chunks: slice


@dataclass(frozen=True)
class Recipe:
    sha256: str
    terms: list


def chunks_in(xorb, wanted):
    """The chunks of a xorb that a slice selects, decompressed."""
    stream = io.BytesIO(xorb)
    for index in range(wanted.stop):
        header = stream.read(_CHUNK_HEADER_BYTES)
        stored = stream.read(int.from_bytes(header[1:4], "little"))
        if index >= wanted.start:
            yield _DECODERS[header[4]](stored)


def recipes_in(shard):
    stream = io.BytesIO(shard[_RECORD_BYTES:])

    def record():
        return stream.read(_RECORD_BYTES)

    while not (header := record()).startswith(_END_OF_FILES):
        _, flags, count = _FILE_RECORD.unpack(header)
        spans = [_TERM_RECORD.unpack(record()) for _ in range(count)]
        if flags & _HAS_PROOFS:
            stream.seek(count * _RECORD_BYTES, io.SEEK_CUR)
        if flags & _HAS_SHA256:
            terms = [Term(_hex(xorb), slice(start, stop)) for xorb, start, stop in spans]
            yield Recipe(_hex(record()[:32]), terms)


def _hex(digest):
    """Xet stores a hash as four little-endian words."""
    return "".join(f"{word:016x}" for word in struct.unpack("<4Q", digest))


def _ungroup(grouped):
    """Floats compress better with every first byte of four together, then every second, ..."""
    stream, data = io.BytesIO(grouped), bytearray(len(grouped))
    for offset in range(4):
        data[offset::4] = stream.read(len(range(offset, len(data), 4)))
    return bytes(data)


_DECODERS = {
    _PLAIN: bytes,
    _LZ4: lz4.frame.decompress,
    _GROUPED_LZ4: lambda stored: _ungroup(lz4.frame.decompress(stored)),
}
