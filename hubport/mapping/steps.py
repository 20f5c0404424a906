"""The operations that a mapping file may name. The list is closed, because that file is data."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from hubport.formats.tensor import Array, Tensor

_NO_VALUES = np.dtype([])
"""An array of this type takes no memory, so an operation on it only works out the shapes."""


def _split(
    array: Array, *, parts: int, axis: int = 0, sizes: Sequence[int] = (), groups: int = 1
) -> list[Array]:
    """With `groups`, the parts take turns along the axis, as they do for each attention head."""
    values = np.moveaxis(array, axis, 0)
    length, rest = len(values), values.shape[1:]
    each = sizes or [length // parts] * parts
    if sum(each) != length or any(size % groups for size in each):
        wanted = f"parts of {list(sizes)}" if sizes else f"{parts} equal parts"
        raise ValueError(f"{length} is not {wanted}{f' in {groups} groups' if groups > 1 else ''}")
    ends = np.cumsum(each[:-1]) // groups
    pieces = np.split(values.reshape(groups, length // groups, *rest), ends, axis=1)
    joined = (piece.reshape(size, *rest) for piece, size in zip(pieces, each, strict=True))
    return [np.moveaxis(piece, 0, axis) for piece in joined]


def _slice(array: Array, *, axis: int = 0, start: int = 0, stop: int | None = None) -> list[Array]:
    length = len(values := np.moveaxis(array, axis, 0))
    if not start < (stop or length) <= length:
        raise ValueError(f"{start} to {stop or length} is no part of an axis of {length}")
    return [np.moveaxis(values[start:stop], 0, axis)]


def _transpose(array: Array) -> list[Array]:
    if array.ndim != 2:
        raise ValueError("only a matrix has a transpose; permute takes any order of axes")
    return [array.T]


OPERATIONS: Mapping[str, Callable[..., list[Array]]] = {
    "transpose": _transpose,
    "permute": lambda array, axes: [array.transpose(axes)],
    "reshape": lambda array, shape: [array.reshape(shape)],
    "slice": _slice,
    "split": _split,
    "concatenate": lambda *arrays, axis=0: [np.concatenate(arrays, axis)],
}


@dataclass(frozen=True)
class Step:
    """One of the `OPERATIONS`, by which the `targets` take the place of the `sources`."""

    kind: str
    sources: Sequence[str]
    targets: Sequence[str]
    options: Mapping[str, Any] = field(default_factory=dict)

    def __str__(self) -> str:
        into = f" into {', '.join(self.targets)}" if self.targets != self.sources else ""
        options = ", ".join(f"{key} {value}" for key, value in self.options.items())
        return f"{self.kind} {', '.join(self.sources)}{into}{options and f' ({options})'}"

    def results(self, tensors: Sequence[Tensor]) -> list[Tensor]:
        """Lazily. Raises `ValueError` if the operation does not fit the tensors."""
        if len({tensor.dtype for tensor in tensors}) > 1:
            raise ValueError("their dtypes differ")

        def result(index: int, shape: tuple[int, ...]) -> Tensor:
            return Tensor.computed(
                shape, tensors[0].dtype, lambda: self._run([t.read() for t in tensors])[index]
            )

        outlines = self._run([np.empty(tensor.shape, _NO_VALUES) for tensor in tensors])
        return [result(index, outline.shape) for index, outline in enumerate(outlines)]

    def _run(self, arrays: Sequence[Array]) -> list[Array]:
        parts = {"parts": len(self.targets)} if self.kind == "split" else {}
        return OPERATIONS[self.kind](*arrays, **self.options, **parts)
