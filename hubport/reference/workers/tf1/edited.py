"""A checkpoint's variables under the names that the converter's edits gave them.

A graph runs on the variables as they are stored, so there a new name only says where to look, and
the outputs prove it. A forward pass by names shares any mistake in them.
"""

from __future__ import annotations

from functools import lru_cache
from typing import Any, Callable, Collection, Mapping

from .. import disclosures, spill
from ..edits import Edits
from ..wire import DROPS, RENAMES


class EditedVariables:
    def __init__(self, shapes: Mapping[str, list[int]], read: Callable[[str], Any]) -> None:
        """Both go by the names in the file."""
        self._edits = Edits()
        self._keys = self._edits.keys(shapes)
        self._made = self._edits.made(read)
        self._relied_on: set[str] = set()
        self.stored: Collection[str] = shapes
        self.stored_value = lru_cache(maxsize=None)(lambda name: spill.kept(read(name)))
        """A graph is fed all its variables at once. If they do not fit, they are fed from files."""
        self.shapes = {
            name: list(self._made[key].shape) if key in self._made else shapes[key]
            for name, key in self._keys.items()
        }

    def value(self, name: str) -> Any:
        self.rely_on(name)
        key = self._keys[name]
        return self._made[key] if key in self._made else self.stored_value(key)

    def stored_as(self, name: str) -> list[str]:
        """The variables of the file that this one is, or is made from."""
        return self._edits.stored_as(self._keys[name])

    def is_dropped(self, name: str) -> bool:
        return self._keys[name] in self._edits.dropped

    def renamed_into(self, scope: str) -> set[str]:
        """The variables of the file that an edit has given a name in `scope`."""
        names = (name for name, key in self._keys.items() if name != key and name.startswith(scope))
        return {stored for name in names for stored in self.stored_as(name)}

    def rely_on(self, name: str) -> None:
        if self._keys[name] != name:
            self._relied_on.update(self.stored_as(name))

    def take_names(self, names: Collection[str]) -> None:
        """For variables whose parts no graph tells apart."""
        if any(self._keys[name] != name for name in names):
            disclosures.hint(RENAMES)

    def disclose(self, proved: Collection[str]) -> None:
        """`proved` are the variables of the file with which its own graph ran."""
        if not self._relied_on.issubset(proved):
            disclosures.hint(RENAMES)
        if not set(self._edits.dropped).issubset(proved):
            disclosures.hint(DROPS)
