"""A whole embedding table in a few kilobytes. Probes look up few of its rows; this covers all."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from .packing import packable

MOST_BLOCKS = 1024
ROWS_AT_ONCE = 1024


@packable
@dataclass
class Digest:
    """A random linear form of each block of rows, which a change to any one value moves.

    Being linear, it also recognises a table that is stored times a constant.
    """

    rows: int
    width: int
    sums: Any
    unknown: int | None = None
    """The row of the unknown token, which every row that the converted table adds must repeat."""

    @classmethod
    def of(cls, table: Any, unknown: int | None = None) -> Digest:
        """Digest a NumPy array that has a row for each id that the original may look up."""
        rows, width = table.shape
        return cls(rows, width, block_sums(row_sums(table)), unknown)

    @property
    def block_size(self) -> int:
        return _block_size(self.rows)


def checksum(tensor: Any) -> int:
    """The sum of its values' bits as float32, which is the same in any layout."""
    return int(np.ascontiguousarray(tensor, np.float32).view(np.uint32).sum(dtype=np.uint64))


def row_sums(table: Any) -> Any:
    weights = _weights(table.shape[1], seed=0)
    starts = range(0, len(table), ROWS_AT_ONCE)
    return np.concatenate([table[at : at + ROWS_AT_ONCE].astype(float) @ weights for at in starts])


def block_sums(by_row: Any) -> Any:
    """Each row has a weight of its own, so that two rows that change places show."""
    starts = np.arange(0, len(by_row), _block_size(len(by_row)))
    return np.add.reduceat(by_row * _weights(len(by_row), seed=1), starts)


def _block_size(rows: int) -> int:
    return -(-rows // MOST_BLOCKS)


def _weights(count: int, seed: int) -> Any:
    """Weights far from zero. `RandomState` draws the same in every release of NumPy."""
    draws = np.random.RandomState(seed).uniform(-1, 1, count)
    return draws + np.sign(draws)
