"""Operations on tensors. Each is lazy, and knows its result's shape."""

import math
from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np

from hubport.errors import SourceError
from hubport.formats.tensor import Array, Tensor

__all__ = ["Operation", "append_constant", "blockwise", "cast", "concatenate", "constant"]
__all__ += ["in_turn", "permute", "reshape", "row_range", "split", "transpose", "unchanged"]

Operation = Callable[..., Tensor]


def unchanged(tensor: Tensor) -> Tensor:
    """The operation that does nothing."""
    return tensor


def constant(shape: tuple[int, ...], dtype: np.dtype[Any], value: float = 0.0) -> Tensor:
    """A tensor that holds `value` everywhere, as `fill` often needs."""
    dtype = np.dtype(dtype)  # or a wrong argument would fail far from the rule that has it
    return Tensor(
        shape, dtype, lambda start, stop: np.full((stop - start, *shape[1:]), value, dtype)
    )


def blockwise(tensor: Tensor, change: Callable[[Array], Array], dtype: np.dtype[Any]) -> Tensor:
    """Pass the values through `change`, which keeps their shape, a block at a time."""
    return Tensor(tensor.shape, dtype, lambda start, stop: change(tensor.rows(start, stop)))


def cast(tensor: Tensor, dtype: np.dtype[Any]) -> Tensor:
    """Store floats as `dtype`. Other tensors stay as they are."""
    if not tensor.is_float or tensor.dtype == dtype:
        return tensor

    def convert(block: Array) -> Array:
        with np.errstate(over="ignore"):  # an overflow is refused later, with the tensor's name
            return block.astype(dtype)

    return blockwise(tensor, convert, dtype)


def permute(*axes: int) -> Operation:
    """Reorder the axes. The tensor is held whole while it is written."""

    def reorder(tensor: Tensor) -> Tensor:
        if len(tensor.shape) != len(axes):
            raise SourceError(f"shape {tensor.shape} does not have {len(axes)} axes")
        shape = tuple(tensor.shape[axis] for axis in axes)
        return Tensor.computed(shape, tensor.dtype, lambda: tensor.read().transpose(axes))

    return reorder


transpose = permute(1, 0)


def reshape(*shape: int) -> Operation:
    """Read the same values in another shape, in which one axis may be -1."""

    def regroup(tensor: Tensor) -> Tensor:
        known = math.prod(size for size in shape if size != -1)
        full = tuple(tensor.size // max(known, 1) if size == -1 else size for size in shape)
        if math.prod(full) != tensor.size:
            raise SourceError(f"shape {tensor.shape} cannot be read as {shape}")
        return Tensor.computed(full, tensor.dtype, lambda: tensor.read().reshape(full))

    return regroup


def in_turn(*operations: Operation) -> Operation:
    """One operation that applies these from left to right."""
    return lambda tensor: reduce(lambda result, step: step(result), operations, tensor)


def row_range(tensor: Tensor, first: int, count: int) -> Tensor:
    """The `count` rows of the first axis that start at `first`."""
    return Tensor(
        (count, *tensor.shape[1:]),
        tensor.dtype,
        lambda start, stop: tensor.rows(first + start, first + stop),
    )


def split(tensor: Tensor, parts: int) -> list[Tensor]:
    """Cut the first axis into equal parts."""
    if not tensor.shape or tensor.shape[0] % parts:
        raise SourceError(f"shape {tensor.shape} does not split into {parts} equal parts")
    count = tensor.shape[0] // parts
    return [row_range(tensor, part * count, count) for part in range(parts)]


def concatenate(head: Tensor, tail: Tensor) -> Tensor:
    """Join two tensors of one dtype along the first axis."""
    seam = head.shape[0]

    def rows(start: int, stop: int) -> Array:
        if stop <= seam:
            return head.rows(start, stop)
        if start >= seam:
            return tail.rows(start - seam, stop - seam)
        return np.concatenate([head.rows(start, seam), tail.rows(0, stop - seam)])

    return Tensor((seam + tail.shape[0], *head.shape[1:]), head.dtype, rows)


def append_copies(row: int, count: int) -> Operation:
    """Grow a table by `count` copies of one of its rows."""

    def grow(table: Tensor) -> Tensor:
        def copies(start: int, stop: int) -> Array:
            return np.repeat(table.rows(row, row + 1), stop - start, axis=0)

        return concatenate(table, Tensor((count, *table.shape[1:]), table.dtype, copies))

    return grow


def append_constant(value: float, count: int) -> Operation:
    """Grow a table by `count` rows that hold `value`."""
    return lambda table: concatenate(table, constant((count, *table.shape[1:]), table.dtype, value))
