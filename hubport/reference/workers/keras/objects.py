"""A SavedModel's or object checkpoint's variables, read by TensorFlow's own reader."""

from __future__ import annotations

from itertools import takewhile
from operator import eq
from typing import Any, Iterable, Sequence

from ..serve import RefusedError
from ..tensorflow.setup import import_tensorflow
from ..wire import File
from .edited import Stored

_OBJECT_GRAPH = "_CHECKPOINTABLE_OBJECT_GRAPH"


class StoredVariables:
    def __init__(self, prefix: File, part: Sequence[str] = ()) -> None:
        """With a `part`, only those of the object that these attributes lead to."""
        self._reader = import_tensorflow().train.load_checkpoint(prefix)
        self.keys = list(self._named_keys(part))
        """Each variable's name, with its key in the checkpoint."""

    def read(self, key: str) -> Any:
        return self._reader.get_tensor(key)

    def _named_keys(self, part: Sequence[str]) -> Iterable[tuple[str, str]]:
        from tensorflow.core.protobuf.trackable_object_graph_pb2 import TrackableObjectGraph

        if not self._reader.has_tensor(_OBJECT_GRAPH):
            return ((key, key) for key in self._reader.get_variable_to_shape_map())
        graph = TrackableObjectGraph.FromString(self.read(_OBJECT_GRAPH))
        nodes = _held_by(graph.nodes, part) if part else graph.nodes
        values = (value for node in nodes for value in node.attributes)
        return ((v.full_name, v.checkpoint_key) for v in values if v.name == "VARIABLE_VALUE")


class H5Variables:
    """The same, of an H5 file that `from_pretrained` cannot read."""

    def __init__(self, path: File) -> None:
        import h5py

        file = h5py.File(path, "r")
        self._layers = file.get("model_weights", file)
        listed = ((n, each.attrs.get("weight_names", ())) for n, each in self._layers.items())
        self.keys = list({n: f"{layer}/{n}" for layer, names in listed for n in names}.items())

    def read(self, key: str) -> Any:
        return self._layers[key][()]


def _held_by(nodes: Any, path: Sequence[str]) -> list[Any]:
    """A compiled model holds its optimizer, and that may hold the variables of other models."""
    number = 0
    for name in path:
        number = next(edge.node_id for edge in nodes[number].children if edge.local_name == name)
    held, pending = {number}, [number]
    while pending:
        edges = nodes[pending.pop()].children
        new = {edge.node_id for edge in edges if "optimizer" not in edge.local_name} - held
        held |= new
        pending += new
    return [nodes[number] for number in sorted(held)]


def load_weights(model: Any, stored: Stored) -> None:
    """Fill every weight of a built Keras model, each from a stored variable of its own."""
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
