"""The arrays of a file that Flax serialised, as lazy tensors.

It is MessagePack: nested maps, whose leaves are extension values that hold `(shape, dtype name,
bytes)`. The msgpack library cannot pass over a value without reading all of it into memory, so
this reads the headers itself and notes where each array's bytes lie.
"""

import math
import struct
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from hubport.formats.source_file import SourceFile, Span
from hubport.formats.tensor import Tensor, dtype_named
from hubport.formats.view import MAX_TENSORS, View, is_shape, lazy_tensor

MAX_LEVELS = 32
MAX_NAME_BYTES = 1_000
MAX_VALUES = 10 * MAX_TENSORS

_CHUNKED = "__msgpack_chunked_array__"
_ARRAY_EXTENSIONS = (1, 3)  # a NumPy array, and a NumPy scalar
_DTYPES = """
    bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 bfloat16 float16 float32 float64
"""

_CONSTANTS = {0xC0: None, 0xC2: False, 0xC3: True}
# By a value's first byte: its kind, and the struct format of the number or length that follows.
_HEADERS = {
    first + n: (kind, f">{code}")
    for first, kind, codes in (
        (0xC4, "bytes", "BHI"),
        (0xC7, "extension", "BHI"),
        (0xCA, "number", "fdBHIQbhiq"),
        (0xD9, "text", "BHI"),
        (0xDC, "list", "HI"),
        (0xDE, "map", "HI"),
    )
    for n, code in enumerate(codes)
}
# The first bytes that hold the number or length themselves.
_SHORT_HEADERS = {
    **{n % 256: ("number", n) for n in range(-32, 128)},
    **{0x80 + n: ("map", n) for n in range(16)},
    **{0x90 + n: ("list", n) for n in range(16)},
    **{0xA0 + n: ("text", n) for n in range(32)},
    **{0xD4 + n: ("extension", 2**n) for n in range(5)},
}


@dataclass(frozen=True)
class _Array:
    """Flax cuts an array of over 1 GiB into several `chunks`."""

    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    chunks: Sequence[Span]

    @property
    def size(self) -> int:
        return sum(chunk.size for chunk in self.chunks)

    def read_into(self, buffer: memoryview, offset: int) -> None:
        starts = [0, *accumulate(chunk.size for chunk in self.chunks)]
        while buffer:
            number = bisect_right(starts, offset) - 1
            count = min(len(buffer), starts[number + 1] - offset)
            self.chunks[number].read_into(buffer[:count], offset - starts[number])
            buffer, offset = buffer[count:], offset + count


def read_flax_file(path: Path) -> dict[str, Tensor]:
    """Every array and number, by its keys with slashes between them."""
    file = SourceFile(path)
    with file.open() as stream:
        reader = _Reader(file, stream)
        if not reader.starts_with_map():
            raise file.wrong_kind("a Flax file")
        tree = reader.value(0)
        if stream.tell() != file.size:
            raise file.damaged("it goes on after its last value")
    tensors: dict[str, Tensor] = {}
    for name, tensor in _leaves(file, tree, ""):
        if tensors.setdefault(name, tensor) is not tensor:
            raise file.damaged(f"it holds {name} twice")
        if len(tensors) > MAX_TENSORS:
            raise file.refusal(f"has more than {MAX_TENSORS:,} tensors")
    return tensors


class _Reader:
    def __init__(self, file: SourceFile, stream: BinaryIO) -> None:
        self._file, self._stream, self._count = file, stream, 0

    def starts_with_map(self) -> bool:
        """And with a name in it, since a pickle's or a picture's first byte looks like a map's."""
        if not self._file.size:
            return False
        kind, count = self._header()
        is_map = kind == "map" and (self._header()[0] == "text" if count else self._file.size == 1)
        self._stream.seek(0)
        return is_map

    def value(self, level: int) -> Any:
        """Bytes become a `Span`, and stay unread."""
        self._count += 1
        if level > MAX_LEVELS or self._count > MAX_VALUES:
            raise self._file.refusal(f"has more than {MAX_LEVELS} levels or {MAX_VALUES:,} values")
        kind, number = self._header()
        match kind:
            case "number":
                return number
            case "text":
                return self._text(number)
            case "bytes":
                span = self._file.span(self._stream.tell(), number)
                self._stream.seek(span.start + number)
                return span
            case "list":
                return [self.value(level + 1) for _ in range(number)]
            case "map":
                return self._map(number, level + 1)
            case "extension":
                return self._array(number, level + 1)
        raise self._file.damaged(f"byte {self._stream.tell():,} starts no value")

    def _header(self) -> tuple[str | None, Any]:
        [first] = self._take(1)
        if first in _CONSTANTS:
            return "number", _CONSTANTS[first]
        if first in _HEADERS:
            kind, layout = _HEADERS[first]
            return kind, struct.unpack(layout, self._take(struct.calcsize(layout)))[0]
        return _SHORT_HEADERS.get(first, (None, None))

    def _text(self, size: int) -> str:
        if size > MAX_NAME_BYTES:
            raise self._file.refusal(f"has a name of more than {MAX_NAME_BYTES:,} bytes")
        try:
            return self._take(size).decode()
        except UnicodeDecodeError as error:
            raise self._file.damaged("a name is not UTF-8") from error

    def _map(self, count: int, level: int) -> dict[str, Any]:
        entries = {}
        for _ in range(count):
            if not isinstance(key := self.value(level), str) or key in entries:
                raise self._file.damaged("a key is repeated, or is no name")
            entries[key] = self.value(level)
        return entries

    def _array(self, size: int, level: int) -> _Array:
        [code] = self._take(1)
        if code not in _ARRAY_EXTENSIONS:
            raise self._file.refusal(f"holds a value of extension type {code}, which is no array")
        end = self._stream.tell() + size
        match self.value(level):
            case [shape, str(name), Span() as span] if self._stream.tell() == end:
                if name not in _DTYPES.split():
                    raise self._file.refusal(f"holds an array of the unsupported type {name!r}")
                return _checked(self._file, dtype_named(name), shape, [span])
        raise self._file.damaged("an array is not a shape, a type and its bytes")

    def _take(self, size: int) -> bytes:
        if len(content := self._stream.read(size)) != size:
            raise self._file.truncated()
        return content


def _checked(file: SourceFile, dtype: np.dtype[Any], shape: Any, chunks: Sequence[Span]) -> _Array:
    if not is_shape(shape) or math.prod(shape) * dtype.itemsize != sum(c.size for c in chunks):
        raise file.damaged("an array's shape does not fit its bytes")
    return _Array(dtype, tuple(shape), chunks)


def _leaves(file: SourceFile, value: Any, name: str) -> Iterator[tuple[str, Tensor]]:
    if len(name.encode()) > MAX_NAME_BYTES:
        raise file.refusal(f"has a name of more than {MAX_NAME_BYTES:,} bytes")
    if isinstance(value, dict) and _CHUNKED in value:
        value = _joined(file, value)
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from _leaves(file, inner, f"{name}/{key}" if name else key)
    elif isinstance(value, _Array):
        view = View.contiguous(value.dtype, value.shape)
        yield name, lazy_tensor(view, value, origin=(file.real_path, value.chunks[0].start))
    elif isinstance(value, int | float):  # such as the step of a training state
        yield name, Tensor.of(np.array(value))
    elif value is not None:
        raise file.refusal(f"holds no array of numbers at {name}")


def _joined(file: SourceFile, chunked: dict[str, Any]) -> _Array:
    shape, chunks = (_in_order(chunked.get(key)) for key in ("shape", "chunks"))
    if not chunks or not all(isinstance(c, _Array) and c.dtype == chunks[0].dtype for c in chunks):
        raise file.damaged("a chunked array lacks a chunk, or has chunks of several types")
    return _checked(file, chunks[0].dtype, shape, [span for c in chunks for span in c.chunks])


def _in_order(numbered: Any) -> list[Any] | None:
    """Flax stores a tuple as a map from "0", "1" and so on."""
    if not isinstance(numbered, dict):
        return None
    return [numbered.get(str(number)) for number in range(len(numbered))]
