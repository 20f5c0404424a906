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


def read_variables(bundle: Bundle) -> list[Variable]:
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

    return [
        Variable(value.checkpoint_key, value.full_name.removesuffix(":0"), owner(number))
        for number, one in enumerate(objects)
        for value in one.attributes
        if value.checkpoint_key in bundle.tensors
    ]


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
