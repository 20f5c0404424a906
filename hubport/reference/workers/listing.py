"""A long list, such as a vocabulary, in a form that the evidence file has room for."""

from __future__ import annotations

import json
import zlib
from dataclasses import dataclass, replace
from typing import Any, Sequence

import numpy as np

from .packing import packable

MOST_BLOCKS = 2048


@packable
@dataclass
class Listing:
    """A checksum of each block of items. While the items are kept too, a difference is named."""

    count: int
    checksums: Any
    blocks: Any = None
    """A line of JSON for each block, as an array of bytes."""

    @classmethod
    def of(cls, items: Sequence[Any]) -> Listing:
        lines = _lines(items, _block_size(len(items)))
        checksums = np.array([zlib.crc32(line) for line in lines], np.uint32)
        return cls(len(items), checksums, np.frombuffer(b"\n".join(lines), np.uint8))

    def thinned(self) -> Listing:
        return replace(self, blocks=None)

    def first_difference(self, items: Sequence[Any]) -> range | None:
        """Where `items` first differ: at one place, or in a block if only checksums are kept."""
        size = _block_size(self.count)
        lines = _lines(items[: self.count], size)
        for number, checksum in enumerate(self.checksums.tolist()):
            if number < len(lines) and zlib.crc32(lines[number]) == checksum:
                continue
            block = range(number * size, min((number + 1) * size, self.count))
            if self.blocks is None:
                return block
            ours = json.loads(lines[number]) if number < len(lines) else []
            same = [one == other for one, other in zip(ours, self._block(number))]
            at = block.start + [*same, False].index(False)
            return range(at, at + 1)
        return range(self.count, self.count + 1) if len(items) > self.count else None

    def item(self, index: int) -> Any:
        """None if it is past the end, or if only checksums are kept."""
        if self.blocks is None or index >= self.count:
            return None
        number, offset = divmod(index, _block_size(self.count))
        return self._block(number)[offset]

    def _block(self, number: int) -> list[Any]:
        return list(json.loads(self.blocks.tobytes().split(b"\n")[number]))


def _block_size(count: int) -> int:
    return max(1, -(-count // MOST_BLOCKS))


def _lines(items: Sequence[Any], size: int) -> list[bytes]:
    return [json.dumps(items[at : at + size]).encode() for at in range(0, len(items), size)]
