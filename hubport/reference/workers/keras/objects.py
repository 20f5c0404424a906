"""A SavedModel's or object checkpoint's variables, read by TensorFlow's own reader."""

from __future__ import annotations

from itertools import takewhile
from operator import eq
from typing import Any, Iterable

from ..serve import RefusedError
from ..tensorflow.setup import import_tensorflow
from ..wire import File

_OBJECT_GRAPH = "_CHECKPOINTABLE_OBJECT_GRAPH"


class StoredVariables:
    def __init__(self, prefix: File) -> None:
        self._reader = import_tensorflow().train.load_checkpoint(prefix)
        self.keys = list(self._named_keys())
        """Each variable's name, with its key in the checkpoint."""

    def read(self, key: str) -> Any:
        return self._reader.get_tensor(key)

    def _named_keys(self) -> Iterable[tuple[str, str]]:
        from tensorflow.core.protobuf.trackable_object_graph_pb2 import TrackableObjectGraph

        if not self._reader.has_tensor(_OBJECT_GRAPH):
            return ((key, key) for key in self._reader.get_variable_to_shape_map())
        graph = TrackableObjectGraph.FromString(self.read(_OBJECT_GRAPH))
        values = (value for node in graph.nodes for value in node.attributes)
        return ((v.full_name, v.checkpoint_key) for v in values if v.name == "VARIABLE_VALUE")


def load_weights(model: Any, prefix: File) -> None:
    """Fill every weight of a built Keras model, each from a stored variable of its own."""
    stored = StoredVariables(prefix)
    scopes_by_key = {key: _scopes(name) for name, key in stored.keys}
    taken = set()
    # A bare encoder always builds a pooler. Where none was stored, its output goes uncompared.
    lacks_pooler = not any("pooler" in scopes for scopes in scopes_by_key.values())
    for weight in model.weights:
        if lacks_pooler and "pooler" in _scopes(weight.name):
            continue
        key = _counterpart(_scopes(weight.name), scopes_by_key)
        if key is None or key in taken:
            raise RefusedError(f"the checkpoint has no one variable for {weight.name}")
        taken.add(key)
        weight.assign(stored.read(key).astype(weight.dtype.as_numpy_dtype))


def _scopes(name: str) -> list[str]:
    """From the innermost outwards."""
    return name.split(":")[0].split("/")[::-1]


def _counterpart(wanted: list[str], stored: dict[str, list[str]]) -> str | None:
    """The outermost scope is the name of a Python object, so it alone may differ or be absent."""
    ranked = []
    for key, scopes in stored.items():
        shared = sum(1 for _ in takewhile(bool, map(eq, wanted, scopes)))
        if shared >= max(1, min(len(wanted), len(scopes)) - 1):
            # Of equal matches the shortest, since a slot's name can end in that of its variable.
            ranked.append(((-shared, len(scopes)), key))
    ranked.sort()
    is_clear = len(ranked) == 1 or (len(ranked) > 1 and ranked[0][0] != ranked[1][0])
    return ranked[0][1] if is_clear else None
