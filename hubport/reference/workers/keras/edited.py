"""A Keras checkpoint's variables under the names that the converter's edits gave them."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any, Protocol

from ..edits import Edits
from ..wire import Shards


class Stored(Protocol):
    keys: list[tuple[str, str]]
    """Each variable's name, with its key in the checkpoint."""

    def read(self, key: str) -> Any: ...


class EditedVariables:
    def __init__(self, stored: Stored) -> None:
        edits, self._stored = Edits(), stored
        self.keys = stored.keys
        self._made: dict[str, Any] = {}
        if edits.take_if_needed():
            places = {name.split(":")[0]: key for name, key in stored.keys}
            self._made = edits.made(lambda name: stored.read(places[name]))
            self.keys = [(name, places.get(key, key)) for name, key in edits.keys(places).items()]

    def read(self, key: str) -> Any:
        return self._made[key] if key in self._made else self._stored.read(key)


class ShardedVariables:
    """Of H5 shards, which file most variables without their first scope."""

    def __init__(self, weights: Shards) -> None:
        self._paths = {Path(path).name: path for path in weights["files"]}
        self._shards = json.loads(Path(str(weights["index"])).read_bytes())["weight_map"]
        self.keys = [(name, name) for name in self._shards]

    def read(self, key: str) -> Any:
        import h5py

        with h5py.File(self._paths[self._shards[key]], "r") as shard:
            return shard[key if key in shard else key.partition("/")[2]][()]
