"""Arrays that lie in files, so that the kernel may drop their pages when memory is short."""

from __future__ import annotations

import errno
import math
import mmap
import os
import shutil
import tempfile
from typing import Any

import numpy as np

from .wire import File

FILE_BYTES = 1 << 28
"""Arrays share files of at least this size, since each open one takes a descriptor."""
ALIGNMENT = 64
"""TensorFlow copies an array that it is fed unless its address is a multiple of this.

A graph is fed all its weights at once, so their copies would double the memory that it takes.
"""


class Spill:
    """Its files have no names, so they go when the process does, however that ends."""

    def __init__(self, folder: File) -> None:
        self._folder = folder
        self._free = np.empty(0, np.uint8)

    def empty(self, shape: Any, dtype: Any) -> Any:
        """It starts on a page, and so has the `ALIGNMENT`."""
        size = math.prod(shape) * np.dtype(dtype).itemsize
        if size > len(self._free):
            self._free = self._new_file(max(size, FILE_BYTES))
        array = self._free[:size].view(dtype).reshape(shape)
        self._free = self._free[size + -size % mmap.PAGESIZE :]
        return array

    def _new_file(self, size: int) -> Any:
        # Writing to a mapped file on a full disk is no error, but ends the process.
        if shutil.disk_usage(self._folder).free < size:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), self._folder)
        with tempfile.TemporaryFile(dir=self._folder) as file:
            file.truncate(size)
            return np.frombuffer(mmap.mmap(file.fileno(), size), np.uint8)


current: Spill | None = None
"""Set in a worker whose original does not fit in memory."""


def kept(array: Any, dtype: Any = None) -> Any:
    """The values of `array`, in `dtype` if that is given, and on disk if memory is short."""
    dtype = array.dtype if dtype is None else dtype
    if current is None and dtype == array.dtype and not array.ctypes.data % ALIGNMENT:
        return array
    copy = (current.empty if current else _aligned)(array.shape, dtype)
    copy[...] = array
    return copy


def _aligned(shape: Any, dtype: Any) -> Any:
    size = math.prod(shape) * np.dtype(dtype).itemsize
    room = np.empty(size + ALIGNMENT, np.uint8)
    return room[-room.ctypes.data % ALIGNMENT :][:size].view(dtype).reshape(shape)
