"""The entries of a zip file, readable at any offset.

`zipfile` only lists them. Its own readers hold a handle, seek by reading, and reject the blank
checksums that torch writes on request.
"""

import struct
import threading
import zipfile
import zlib
from collections.abc import Iterable
from functools import partial, reduce

from zlib_ng.zlib_ng import crc32  # zlib's takes longer than the reading itself

from hubport.formats.source_file import ByteSource, Checksummed, SourceFile, Span, read_bytes

ZIP_SIGNATURE = b"PK\x03\x04"

_LOCAL_HEADER = struct.Struct("<4s22xHH")
_ENCRYPTED_FLAG = 1
_MAX_DEFLATE_RATIO = 1032
_PACKED_CHUNK_BYTES = 64 << 10
_UNPACKED_CHUNK_BYTES = 1 << 20


class ZipArchive:
    def __init__(self, file: SourceFile) -> None:
        self._file = file
        with file.open() as stream:
            try:
                self._entries = {info.filename: info for info in zipfile.ZipFile(stream).infolist()}
            except (zipfile.BadZipFile, NotImplementedError, ValueError, struct.error) as error:
                raise file.damaged("it is truncated, or its zip directory is broken") from error
        self.names = self._entries.keys()

    def entry(self, name: str) -> ByteSource:
        info = self._entries.get(name)
        if info is None:
            raise self._file.damaged(f"its entry {name!r} is missing")
        if info.flag_bits & _ENCRYPTED_FLAG:
            raise self._file.refusal("is an encrypted zip archive")
        content = self._content(info)
        return Checksummed(content, partial(self._check, info)) if info.CRC else content

    def _check(self, info: zipfile.ZipInfo, blocks: Iterable[memoryview]) -> None:
        if reduce(lambda crc, block: crc32(block, crc), blocks, 0) != info.CRC:
            raise self._file.damaged(f"its entry {info.filename!r} fails its checksum")

    def _content(self, info: zipfile.ZipInfo) -> ByteSource:
        header = read_bytes(self._file, info.header_offset, _LOCAL_HEADER.size)
        signature, name_size, extra_size = _LOCAL_HEADER.unpack(header)
        if signature != ZIP_SIGNATURE:
            raise self._file.damaged(f"its entry {info.filename!r} has no header")
        start = info.header_offset + len(header) + name_size + extra_size
        packed = self._file.span(start, info.compress_size)
        match info.compress_type:
            case zipfile.ZIP_STORED if info.file_size == packed.size:
                return packed
            case zipfile.ZIP_DEFLATED if info.file_size <= packed.size * _MAX_DEFLATE_RATIO:
                return _Deflated(packed, info)
            case zipfile.ZIP_STORED | zipfile.ZIP_DEFLATED:
                raise self._file.damaged(f"its entry {info.filename!r} has an impossible size")
        raise self._file.refusal(
            "is compressed by a method that torch does not read either",
            hint="unzip it, and zip it again with the default method",
        )


class _Deflated:
    """A compressed entry. A read goes on from the last one, or else inflates from the start."""

    def __init__(self, packed: Span, info: zipfile.ZipInfo) -> None:
        self.size = info.file_size
        self._packed = packed
        self._name = info.filename
        self._lock = threading.Lock()
        self._paused: _Inflater | None = None

    def read_into(self, buffer: memoryview, offset: int) -> None:
        with self._lock:
            inflater, self._paused = self._paused, None
            if inflater is None or inflater.position > offset:
                inflater = _Inflater(self._packed)
            try:
                inflater.skip_to(offset)
                inflater.fill(buffer)
            except (zlib.error, EOFError) as error:
                cause = f"its entry {self._name!r} cannot be decompressed"
                raise self._packed.file.damaged(cause) from error
            if inflater.position < self.size:
                self._paused = inflater


class _Inflater:
    def __init__(self, packed: Span) -> None:
        self.position = 0
        self._packed = packed
        self._consumed = 0
        self._stream = zlib.decompressobj(-zlib.MAX_WBITS)

    def skip_to(self, position: int) -> None:
        while self.position < position:
            self._next(position - self.position)

    def fill(self, buffer: memoryview) -> None:
        while buffer:
            chunk = self._next(len(buffer))
            buffer[: len(chunk)] = chunk
            buffer = buffer[len(chunk) :]

    def _next(self, at_most: int) -> bytes:
        packed = self._stream.unconsumed_tail
        if not packed:
            size = min(_PACKED_CHUNK_BYTES, self._packed.size - self._consumed)
            packed = read_bytes(self._packed, self._consumed, size)
            self._consumed += size
        chunk = self._stream.decompress(packed, min(at_most, _UNPACKED_CHUNK_BYTES))
        if not chunk and (self._stream.eof or not packed):
            raise EOFError
        self.position += len(chunk)
        return chunk
