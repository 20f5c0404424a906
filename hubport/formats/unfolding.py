"""How large unpickled values are to code that walks or prints them.

A pickle shares: a list that holds the one before it twice, a hundred times over, takes 600 bytes
and has 2**100 items. Here that is found in one visit to each container.
"""

from collections.abc import Iterable
from itertools import chain
from typing import Any

from hubport.formats.pickled_values import PickleLimitError, StandIn

MAX_NESTING = 100
MAX_VALUES = 5_000_000
CHARACTERS_PER_VALUE = 128

_CONTAINERS = (dict, list, tuple, set, frozenset)


def check_unfolded(saved: object) -> None:
    """Stand-ins may form cycles, so each counts as one value and is then measured on its own."""
    measure = _Measure()
    measure.of(saved, 0)
    while measure.waiting:
        one = measure.waiting.pop()
        for part in (one.args, one.kwargs, one.state, one.dict_items, one.list_items):
            measure.of(part, 0)


class _Measure:
    def __init__(self) -> None:
        self.waiting: list[StandIn] = []
        self._known: dict[int, tuple[int, int]] = {}

    def of(self, value: Any, depth: int) -> tuple[int, int]:
        """The number of values, and of levels."""
        if isinstance(value, str | bytes):
            return 1 + len(value) // CHARACTERS_PER_VALUE, 0
        if isinstance(value, StandIn) and id(value) not in self._known:
            self._known[id(value)] = 1, 0
            self.waiting.append(value)
        if not (isinstance(value, _CONTAINERS) and value):
            return 1, 0
        if id(value) not in self._known:
            _require_shallow(depth + 1)  # which also ends a cycle
            items = chain(value, value.values()) if isinstance(value, dict) else value
            self._known[id(value)] = self._of_all(items, depth + 1)
        return self._known[id(value)]

    def _of_all(self, items: Iterable[object], depth: int) -> tuple[int, int]:
        total = levels = 1
        for item in items:
            count, below = self.of(item, depth)
            total, levels = total + count, max(levels, below + 1)
        _require_shallow(levels)
        if total > MAX_VALUES:
            raise PickleLimitError(f"it unfolds to more than {MAX_VALUES:,} values")
        return total, levels


def _require_shallow(levels: int) -> None:
    if levels > MAX_NESTING:
        raise PickleLimitError(f"it is nested more than {MAX_NESTING} deep")
