"""A tensor whose shape is known and whose values are still on disk."""

import math
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

BLOCK_BYTES = 4 << 20


def dtype_named(name: str) -> np.dtype[Any]:
    if name.startswith(("bfloat", "float8")):
        import ml_dtypes  # takes most of a second, so it is imported only when needed

        kind: type[np.generic] = getattr(ml_dtypes, name)
        return np.dtype(kind)
    return np.dtype(name)


@dataclass(frozen=True, eq=False)
class Tensor:
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    rows: Callable[[int, int], Array]
    """Reads `[start:stop]` of the first axis. A scalar counts as one row, and has shape `()`."""
    location: Hashable | None = None
    """Equal for two tensors only if they are the same view of the same stored bytes."""

    @classmethod
    def of(cls, array: Array) -> "Tensor":
        return cls.computed(array.shape, array.dtype, lambda: array)

    @classmethod
    def computed(
        cls, shape: tuple[int, ...], dtype: np.dtype[Any], compute: Callable[[], Array]
    ) -> "Tensor":
        """A tensor that can only be made whole. It is held while its rows are read in order."""
        held: list[Array] = []

        def rows(start: int, stop: int) -> Array:
            if not shape:
                return compute()
            whole = held.pop() if held else compute()
            if stop < shape[0]:
                held.append(whole)
            return whole[start:stop]

        return cls(shape, dtype, rows)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    @property
    def is_float(self) -> bool:
        return self.dtype.kind == "f" or self.dtype.name == "bfloat16"

    def read(self) -> Array:
        return self.rows(0, self._row_count)

    def blocks(self) -> Iterator[Array]:
        """The values in order, in whole rows, about `BLOCK_BYTES` at a time."""
        if not self.size:
            return
        count = self._row_count
        step = max(1, BLOCK_BYTES * count // self.nbytes)
        for start in range(0, count, step):
            yield self.rows(start, min(start + step, count))

    @property
    def _row_count(self) -> int:
        return self.shape[0] if self.shape else 1
