"""A strided view of stored bytes, read as a lazy tensor."""

import math
import sys
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any, TypeGuard

import numpy as np

from hubport.formats.source_file import ByteSource
from hubport.formats.tensor import BLOCK_BYTES, Array, Tensor

MAX_TENSORS = 200_000
MAX_DIMENSIONS = 32

# Reading this much and discarding most of it is about as quick as one more system call.
_CHEAP_READ_BYTES = 256 << 10
_STRIP_ELEMENTS = 16_384


@dataclass(frozen=True)
class View:
    """Where each element lies in a run of bytes. Offset and strides count elements."""

    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int = 0

    @classmethod
    def contiguous(cls, dtype: np.dtype[Any], shape: tuple[int, ...], offset: int = 0) -> "View":
        strides = tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))
        return cls(dtype, shape, strides, offset).normalized()

    def normalized(self) -> "View":
        """Zero the strides that are never taken, so that equal views compare equal."""
        strides = tuple(stride if length > 1 else 0 for length, stride in self._axes)
        return View(self.dtype, self.shape, strides, self.offset)

    def narrowed(self, axis: int, start: int, stop: int) -> "View":
        shape = (*self.shape[:axis], stop - start, *self.shape[axis + 1 :])
        offset = self.offset + start * self.strides[axis]
        return View(self.dtype, shape, self.strides, offset).normalized()

    @property
    def is_contiguous(self) -> bool:
        return self == View.contiguous(self.dtype, self.shape, self.offset)

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    @property
    def first_byte(self) -> int:
        return self.offset * self.dtype.itemsize

    @property
    def spanned_bytes(self) -> int:
        """From the first element to the end of the last, gaps included."""
        if 0 in self.shape:
            return 0
        last = sum((length - 1) * stride for length, stride in self._axes)
        return (last + 1) * self.dtype.itemsize

    @property
    def _axes(self) -> list[tuple[int, int]]:
        return list(zip(self.shape, self.strides, strict=True))


def is_count(value: object) -> TypeGuard[int]:
    return type(value) is int and 0 <= value < 1 << 63


def is_shape(value: object) -> bool:
    """Whether numpy could hold an array of this shape, which it checks even for an empty one."""
    return (
        isinstance(value, tuple | list)
        and len(value) <= MAX_DIMENSIONS
        and all(map(is_count, value))
        and math.prod(filter(None, value)) < 1 << 58
    )


def lazy_tensor(
    view: View, source: ByteSource, *, origin: Hashable, byteorder: str = "little"
) -> Tensor:
    """`origin` identifies the bytes of `source`, so that tied tensors have equal locations."""

    def rows(start: int, stop: int) -> Array:
        wanted = view
        if view.shape:
            start, stop, _ = slice(start, stop).indices(view.shape[0])
            wanted = view.narrowed(0, start, max(start, stop))
        values = np.empty(wanted.shape, view.dtype)
        if values.size:
            _gather(source, wanted, values)
        return values if byteorder == sys.byteorder else byteswapped(values)

    return Tensor(view.shape, view.dtype, rows, location=(origin, view))


def byteswapped(values: Array) -> Array:
    # The real and imaginary parts of a complex number are swapped separately.
    width = values.dtype.itemsize // (2 if values.dtype.kind == "c" else 1)
    words = values.reshape(-1).view(f"u{width}")
    return words.byteswap().view(values.dtype).reshape(values.shape)


def contiguous(values: Array) -> Array:
    """A transposed matrix is copied in strips that fit the cache, which is twice as quick."""
    if values.ndim != 2 or values.flags.c_contiguous:
        return np.ascontiguousarray(values)
    copy = np.empty(values.shape, values.dtype)
    width = max(8, _STRIP_ELEMENTS // len(values))
    for start in range(0, values.shape[1], width):
        copy[:, start : start + width] = values[:, start : start + width]
    return copy


def bytes_of(values: Array) -> memoryview:
    """The memory of a contiguous array. `values.data` cannot describe bfloat16."""
    return values.reshape(-1).view(np.uint8).data


def _gather(source: ByteSource, view: View, out: Array) -> None:
    """Copy the view's elements to `out`. A view with large gaps is read in several pieces."""
    if view.is_contiguous and out.flags.c_contiguous:
        source.read_into(bytes_of(out), view.first_byte)
    elif view.spanned_bytes <= min(BLOCK_BYTES, max(_CHEAP_READ_BYTES, 2 * view.nbytes)):
        window = np.empty(view.spanned_bytes, np.uint8)
        source.read_into(window.data, view.first_byte)
        strides = [stride * view.dtype.itemsize for stride in view.strides]
        out[...] = np.ndarray(view.shape, view.dtype, window, strides=strides)
    else:
        # Halving the axis with the longest stride keeps the reads in file order.
        axis = view.strides.index(max(view.strides))
        middle = view.shape[axis] // 2
        first, second = np.split(out, [middle], axis)
        _gather(source, view.narrowed(axis, 0, middle), first)
        _gather(source, view.narrowed(axis, middle, view.shape[axis]), second)
