"""The variables of a TensorFlow 2 checkpoint. Its keys may be numbers: the names are in a graph."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from hubport.formats.source_file import SourceFile
from hubport.formats.tf_bundle import Bundle
from hubport.formats.tf_protos import parse

OBJECT_GRAPH = "_CHECKPOINTABLE_OBJECT_GRAPH"

Owner = Literal["model", "optimizer", "metric"]


@dataclass(frozen=True)
class Variable:
    key: str
    """Its entry in the bundle."""
    name: str
    """As it was known in Python, without `:0`. It need not be unique, and may be empty."""
    owner: Owner


@dataclass(frozen=True)
class ObjectGraph:
    """The Python objects that were saved, by number. The root is 0."""

    variables: list[Variable]
    _objects: Sequence[Any]

    def children(self, number: int) -> list[tuple[str, int]]:
        """Each attribute of an object that is no optimizer, with the object that it holds."""
        edges = (e for e in self._objects[number].children if self._is_in_model(e))
        return [(edge.local_name, edge.node_id) for edge in edges]

    def keys_below(self, number: int) -> frozenset[str]:
        """The variables that an object holds, through any others but optimizers."""
        below = _reached(self._objects, self._is_in_model, starts=[number])
        return frozenset(v.checkpoint_key for n in below for v in self._objects[n].attributes)

    def paths(self) -> dict[str, str]:
        """The shortest path to each variable. Its key may lead through an optimizer or a list."""
        found, pending = {0: ""}, [0]
        for number in pending:
            for name, child in self.children(number):
                if child not in found and not name.endswith("variables"):
                    found[child] = f"{found[number]}/{name}".lstrip("/")
                    pending.append(child)
        return {v.checkpoint_key: found[n] for n in found for v in self._objects[n].attributes}

    def _is_in_model(self, edge: Any) -> bool:
        return not _is_optimizer(self._objects[edge.node_id])


def read_object_graph(bundle: Bundle) -> ObjectGraph:
    index = SourceFile(bundle.files[0])
    objects = parse("Trackables", bundle.strings[OBJECT_GRAPH], index).nodes
    if not objects or any(not 0 <= e.node_id < len(objects) for o in objects for e in o.children):
        raise index.damaged("its object graph refers to objects that do not exist")

    outside_optimizers = _reached(objects, lambda edge: not _is_optimizer(objects[edge.node_id]))
    metrics = _reached(
        objects,
        lambda _: True,
        starts=[e.node_id for o in objects for e in o.children if e.local_name == "metrics"],
    )

    def owner(number: int) -> Owner:
        if number not in outside_optimizers:
            return "optimizer"
        return "metric" if number in metrics else "model"

    variables = [
        Variable(value.checkpoint_key, value.full_name.removesuffix(":0"), owner(number))
        for number, one in enumerate(objects)
        for value in one.attributes
        if value.checkpoint_key in bundle.tensors
    ]
    return ObjectGraph(variables, objects)


def _is_optimizer(one: Any) -> bool:
    """Older optimizers list their slots. Those of Keras 2.11 and later keep them as attributes."""
    children = {edge.local_name for edge in one.children}
    return bool(one.slot_variables) or "_iterations" in children or {"iter", "decay"} <= children


def _reached(
    objects: Sequence[Any], follows: Callable[[Any], bool], starts: Sequence[int] = (0,)
) -> set[int]:
    reached, pending = set(starts), list(starts)
    while pending:
        children = {edge.node_id for edge in objects[pending.pop()].children if follows(edge)}
        pending += children - reached
        reached |= children
    return reached
