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


class Spill:
    """Its files have no names, so they go when the process does, however that ends."""

    def __init__(self, folder: File) -> None:
        self._folder = folder
        self._free = np.empty(0, np.uint8)

    def empty(self, shape: Any, dtype: Any) -> Any:
        """It starts on a page, as TensorFlow needs in order to use an array without a copy."""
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
    """`array`, in `dtype` if that is given. If memory is short it is a copy on disk."""
    if current is None:
        return np.asarray(array, dtype)
    spilled = current.empty(array.shape, array.dtype if dtype is None else dtype)
    spilled[...] = array
    return spilled
