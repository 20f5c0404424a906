"""A checkpoint's variables under the names that the converter's edits gave them.

A graph runs on the variables as they are stored, so there a new name only says where to look, and
the outputs prove it. A forward pass by names shares any mistake in them.
"""

from __future__ import annotations

import re
from typing import Any, Callable, Collection, Mapping

import numpy as np

from .. import disclosures, spill
from ..edits import Edits
from ..wire import DROPS, RENAMES
from .weights import tf

_IN_LAYER = re.compile(r"[_h]\d+/")


class EditedVariables:
    def __init__(self, shapes: Mapping[str, list[int]], read: Callable[[str], Any]) -> None:
        """Both go by the names in the file."""
        self._edits = Edits()
        self._keys = self._edits.keys(shapes)
        self._read = read
        self._made = self._edits.made(read)
        self._held: dict[str, Any] = {}
        self._relied_on: set[str] = set()
        self.stored: Collection[str] = shapes
        self.shapes = {
            name: list(self._made[key].shape) if key in self._made else shapes[key]
            for name, key in self._keys.items()
        }
        self.round_to: str | None = None

    def round_weights(self, dtype: str) -> None:
        self.round_to = dtype
        self._held.clear()

    def rounded(self, value: Any) -> Any:
        """In the dtype that the weights are rounded to, if they are."""
        return value.astype(tf.as_dtype(self.round_to).as_numpy_dtype) if self.round_to else value

    def value(self, name: str) -> Any:
        """In float32, however it is stored."""
        return self.to_feed(name).astype(np.float32, copy=False)

    def exact_value(self, name: str) -> Any:
        """The same, never rounded."""
        return self._exact(self._key(name)).astype(np.float32)

    def to_feed(self, name: str) -> Any:
        return self.stored_to_feed(self._key(name))

    def stored_to_feed(self, key: str) -> Any:
        """A variable by its name in the file, in float32 unless memory is short.

        A graph is fed all its variables at once. If they do not fit, they are fed from files, and
        the matrices of the layers stay in half precision: the graph widens each as it comes to it.
        """
        if key not in self._held:
            value = self.rounded(self._exact(key))
            is_narrow = value.ndim > 1 and value.dtype.name in ("float16", "bfloat16")
            stays_narrow = spill.current and is_narrow and _IN_LAYER.search(key)
            self._held[key] = spill.kept(value, value.dtype if stays_narrow else np.float32)
        return self._held[key]

    def _key(self, name: str) -> str:
        self.rely_on(name)
        return self._keys[name]

    def _exact(self, key: str) -> Any:
        return self._made[key] if key in self._made else self._read(key)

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
