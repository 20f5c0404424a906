"""The forward pass inside a training graph: no gradients, dropout, loops or variable plumbing."""

from __future__ import annotations

import re
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Container, Iterable, Iterator, NamedTuple

from ..wire import File
from .variables import tf

ADDS = ("Add", "AddV2", "BiasAdd")
PRODUCTS = ("MatMul", "BatchMatMul", "BatchMatMulV2", "BatchMatMulV3", "Einsum")
VARIABLE_OPS = ("Variable", "VariableV2", "VarHandleOp")
_GRADIENT = re.compile(r"(^|/)(gradients(_\d+)?|gradient_tape)/")
_HANDS_ON = (
    *("Identity", "StopGradient", "CheckNumerics", "ReadVariableOp"),
    *("Enter", "RefEnter", "Switch", "RefSwitch", "TPUReplicatedInput"),
)
_DROPOUT_DEPTH = 5
"""How many operations lie between a dropout's random numbers and its mask, at most."""


class UnusableGraphError(Exception):
    """The graph cannot give what is asked of it. The message says why, for the report."""


@dataclass(eq=False)
class Node:
    order: int
    """Its place in the graph, which is after all that it depends on."""
    name: str
    op: str
    attr: Any
    inputs: list[Edge]


class Edge(NamedTuple):
    node: Node
    port: int = 0

    @property
    def name(self) -> str:
        return f"{self.node.name}:{self.port}"

    @property
    def shape(self) -> list[int | None] | None:
        """The shape, as far as the graph recorded it."""
        shapes = self.node.attr["_output_shapes"].list.shape
        if self.port >= len(shapes) or shapes[self.port].unknown_rank:
            return None
        return [each.size if each.size >= 0 else None for each in shapes[self.port].dim]


class Part(NamedTuple):
    """What a variable node holds: a whole stored variable, or one partition of it."""

    variable: str
    where: tuple[slice, ...] = ()


class Graph:
    def __init__(self, meta: File) -> None:
        """`meta` is a .meta file, or the file with a SavedModel's graphs."""
        try:
            saved = _read_meta_graph(Path(meta))
        except Exception as error:  # each protobuf backend has its own
            raise UnusableGraphError(f"{Path(meta).name} is damaged") from error
        self.versions = saved.graph_def.versions
        self.lower_cases = _exported_casing(saved)
        hands_on = {*_HANDS_ON, *_identity_functions(saved.graph_def.library)}
        self.nodes, self.had_dropout = _forward_nodes(saved.graph_def.node, hands_on)
        self.consumers: dict[Node, list[Node]] = defaultdict(list)
        for node in self.nodes:
            for edge in node.inputs:
                self.consumers[edge.node].append(node)
        partitions = _partitions(saved)
        self.parts = {
            node: partitions.get(node.name, Part(node.name))
            for node in self.nodes
            if node.op in VARIABLE_OPS
        }

    def readers(self, nodes: Iterable[Node], through: Container[str]) -> list[Node]:
        """What takes the `nodes`, directly or `through` such operations, in the graph's order."""
        found: set[Node] = set()
        pending = list(nodes)
        while pending:
            consumers = set(self.consumers[pending.pop()]) - found
            found |= consumers
            pending += [node for node in consumers if node.op in through]
        return sorted(found, key=lambda node: node.order)


def ancestors(edges: Iterable[Edge], cuts: Container[Edge] = ()) -> list[Node]:
    """The nodes that compute `edges` from `cuts`, in the graph's order."""
    found: set[Node] = set()
    pending = list(edges)
    while pending:
        edge = pending.pop()
        if edge not in cuts and edge.node not in found:
            found.add(edge.node)
            pending += edge.node.inputs
    return sorted(found, key=lambda node: node.order)


def _read_meta_graph(path: Path) -> Any:
    from google.protobuf import text_format
    from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

    if path.suffix == ".meta":
        return tf.compat.v1.MetaGraphDef.FromString(path.read_bytes())
    if path.suffix == ".pbtxt":
        model = text_format.Parse(path.read_bytes(), SavedModel())
    else:
        model = SavedModel.FromString(path.read_bytes())
    # The graph for inference comes before that for training, and one for a TPU is a single call.
    return min(
        model.meta_graphs,
        key=lambda meta: [tag in meta.meta_info_def.tags for tag in ("tpu", "train", "eval")],
    )


def _exported_casing(saved: Any) -> bool | None:
    """A TF Hub module has a signature that only tells how to tokenize."""
    signature = saved.signature_def.get("tokenization_info")
    if output := signature and signature.outputs.get("do_lower_case"):
        for node in saved.graph_def.node:
            if node.op == "Const" and f"{node.name}:0" == output.name:
                return bool(tf.make_ndarray(node.attr["value"].tensor).all())
    return None


def _identity_functions(library: Any) -> Iterator[str]:
    """These exist for their gradient alone. GPT-2 reads its tables through one."""
    for function in library.function:
        takes, gives = function.signature.input_arg, function.signature.output_arg
        if len(takes) == len(gives) == 1 and all(n.op == "Identity" for n in function.node_def):
            yield function.signature.name


def _forward_nodes(definitions: Iterable[Any], hands_on: Container[str]) -> tuple[list[Node], bool]:
    """Also says whether there was any dropout to leave out."""
    nodes: list[Node] = []
    had_dropout = False
    made: dict[str, Node] = {}
    bypassed: dict[str, Edge] = {}

    def edge_named(tensor: str) -> Edge | None:
        name, _, port = tensor.partition(":")
        return Edge(made[name], int(port or 0)) if name in made else bypassed.get(name)

    for definition in _inputs_first(d for d in definitions if not _GRADIENT.search(d.name)):
        edges = [edge_named(each) for each in definition.input if not each.startswith("^")]
        if None in edges:  # it reads a gradient, or a later turn of a loop
            definition.op, edges = "a training step", []
        inputs = [edge for edge in edges if edge]
        node = Node(len(nodes), definition.name, definition.op, definition.attr, inputs)
        if source := _handed_on(node, hands_on):
            bypassed[node.name] = source
        elif source := _before_dropout(node):
            bypassed[node.name], had_dropout = source, True
        else:
            made[node.name] = node
            nodes.append(node)
    return nodes, had_dropout


def _inputs_first(definitions: Iterable[Any]) -> Iterator[Any]:
    """The file's order, except that loops and conditions add some inputs after their users."""
    waiting = {each.name: each for each in definitions if each.op != "NextIteration"}
    for name in list(waiting):
        path = [waiting.pop(name)] if name in waiting else []
        while path:
            inputs = (tensor.partition(":")[0] for tensor in path[-1].input)
            if early := next((each for each in inputs if each in waiting), None):
                path.append(waiting.pop(early))
            else:
                yield path.pop()


def _handed_on(node: Node, hands_on: Container[str]) -> Edge | None:
    # Once dropout is gone, both branches of an `is_training` condition are the same.
    if node.inputs and (node.op in hands_on or (node.op == "Merge" and len(set(node.inputs)) == 1)):
        return node.inputs[0]
    return None


def _before_dropout(node: Node) -> Edge | None:
    """Dropout scales its input, then multiplies by a random mask or, lately, selects with one."""
    if node.op == "Mul":
        scaled, mask = node.inputs
    elif node.op in ("Select", "SelectV2"):
        mask, scaled, _ = node.inputs
    else:
        return None
    is_mask = mask.node.op in ("Floor", "Cast", "GreaterEqual") and _is_random(mask.node)
    return scaled.node.inputs[0] if is_mask and scaled.node.op in ("Mul", "RealDiv") else None


def _is_random(node: Node, depth: int = _DROPOUT_DEPTH) -> bool:
    if node.op == "RandomUniform":
        return True
    return depth > 0 and any(_is_random(edge.node, depth - 1) for edge in node.inputs)


def _partitions(saved: Any) -> dict[str, Part]:
    from tensorflow.core.framework.variable_pb2 import VariableDef

    parts = {}
    for serialised in saved.collection_def["variables"].bytes_list.value:
        variable = VariableDef.FromString(serialised)
        if (info := variable.save_slice_info_def).full_name:
            where = tuple(slice(at, at + size) for at, size in zip(info.var_offset, info.var_shape))
            parts[variable.variable_name.partition(":")[0]] = Part(info.full_name, where)
    return parts
