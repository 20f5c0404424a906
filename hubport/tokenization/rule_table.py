"""SentencePiece's table of rewriting rules, read back into sources and targets.

The table is the size of a trie, the trie as a double array over UTF-8, and the targets, each ended
by a zero. sentencepiece's own `Decompile` holds the interpreter for over a second on NFKC's 225,000
rules, while no tensor streams. Their trie shares its branches, and here each is walked only once.
"""

import struct
from collections import defaultdict
from functools import cache

from hubport.errors import SourceError

MAX_SPELLED_BYTES = 32 << 20
"""Of all branches together. NFKC takes 7 MiB; a few shared nodes could spell terabytes."""

_LABEL, _ENDS_RULE, _IS_VALUE = 0xFF, 1 << 8, 1 << 31
_BREAK = b"\0"


def read_rules(charsmap: bytes) -> dict[str, str]:
    try:
        size = int.from_bytes(charsmap[:4], "little")
        units = struct.unpack_from(f"<{size // 4}I", charsmap, 4)
        sources, targets = _Trie(units, charsmap[4 + size :]).rules()
        return dict(zip(sources.decode().split(_BREAK.decode())[1:], targets, strict=True))
    except (struct.error, IndexError, ValueError, RecursionError) as error:
        raise SourceError("its normalizer is damaged") from error


class _Trie:
    def __init__(self, units: tuple[int, ...], targets: bytes) -> None:
        self._units = units
        self._targets = targets
        self._spelled = 0
        self._below = cache(self._walk)
        # The edge from `node` along `label` is the unit at `node ^ label`, if it has that label.
        self._labels: defaultdict[int, list[int]] = defaultdict(list)
        for at, unit in enumerate(units):
            if not unit & _IS_VALUE and (label := unit & _LABEL):
                self._labels[at ^ label].append(label)

    def rules(self) -> tuple[bytes, list[str]]:
        """The sources, each after a zero, and their targets."""
        try:
            return self._below(self._node_after(0))
        finally:
            self._below.cache_clear()  # it holds `self`, so nothing else would free it soon

    def _walk(self, node: int) -> tuple[bytes, list[str]]:
        sources, targets = [], []
        for label in sorted(self._labels[node]):  # sorting the rules is then quick
            child = self._node_after(edge := node ^ label)
            endings, theirs = self._below(child)
            if self._units[edge] & _ENDS_RULE:
                endings = _BREAK + endings
                targets.append(self._target_of(child))
            sources.append(endings.replace(_BREAK, _BREAK + bytes([label])))
            targets += theirs
            self._spend(len(sources[-1]))
        return b"".join(sources), targets

    def _node_after(self, edge: int) -> int:
        unit = self._units[edge]
        return edge ^ (unit >> 10 << (8 if unit & 1 << 9 else 0))

    def _target_of(self, node: int) -> str:
        start = self._units[node] & ~_IS_VALUE
        end = self._targets.index(_BREAK, start)
        self._spend(end - start)
        return self._targets[start:end].decode()

    def _spend(self, count: int) -> None:
        self._spelled += count
        if self._spelled > MAX_SPELLED_BYTES:
            raise SourceError(f"its normalizer spells out to over {MAX_SPELLED_BYTES >> 20} MiB")
