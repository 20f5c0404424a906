"""The forward pass of a saved graph, in the terms of the search. Nothing is run."""

import re
from collections.abc import Mapping
from graphlib import CycleError, TopologicalSorter

from hubport.formats.tf_graph import Graph, Node
from hubport.search.trace import MATRIX_PRODUCT, Kind, Operation, contracted, permuted
from hubport.sources.dataflow import BACKWARD_PASS, DEAD_ENDS, GATHERS, PART, PRODUCTS, VARIABLES

_VIEWS = re.compile(
    r"Identity|(Ref)?(Enter|Switch)|Cast|ReadVariableOp|Reshape|Transpose|ExpandDims|Squeeze|Tile"
    r"|(Strided)?Slice|StopGradient|TPUReplicatedInput|OneHot"
)
_KINDS: dict[str, Kind] = {
    **dict.fromkeys(VARIABLES, "tensor"),
    **dict.fromkeys(PRODUCTS, "product"),
    **dict.fromkeys(GATHERS, "lookup"),
    **dict.fromkeys(("Add", "AddV2", "AddN", "BiasAdd", "Sub"), "add"),
    "ConcatV2": "view",
    "Mul": "scale",
    "Softmax": "softmax",
}


def operations_of(graph: Graph, usual: Mapping[str, str]) -> list[Operation]:
    """Variables go by their `usual` names, and those that have none count as constants."""
    inputs = {node: _inputs(graph, node) for node in graph.nodes.values()}
    try:
        nodes = list(TopologicalSorter(inputs).static_order())
    except CycleError:
        return []
    made: dict[Node, Operation] = {}
    for node in nodes:
        kind = "view" if _VIEWS.fullmatch(node.op) else _KINDS.get(node.op, "other")
        if kind in ("lookup", "product") and _reads_positions(node, inputs):
            kind = "position lookup"
        name = usual.get(PART.sub("", node.name)) if kind == "tensor" else None
        names = [name] if name else []
        made[node] = Operation(kind, [made[n] for n in inputs[node]], names, _axes(graph, node))
    return list(made.values())


def _inputs(graph: Graph, node: Node) -> list[Node]:
    """Those whose values go into its result, in the forward pass and in one turn of a loop."""
    if node.op == "NextIteration" or DEAD_ENDS.match(node.op) or BACKWARD_PASS.search(node.name):
        return []
    names = node.inputs[:1] if _VIEWS.fullmatch(node.op) else node.inputs
    return [found for name in names if (found := graph.producer(name))]


def _reads_positions(node: Node, inputs: dict[Node, list[Node]]) -> bool:
    """Whether it looks up a range of numbers, which no input of the model changes."""
    indices = inputs[node][1:2] if node.op in GATHERS else inputs[node][:1]
    while indices and _VIEWS.fullmatch(indices[0].op):
        indices = inputs[indices[0]]
    return bool(indices) and indices[0].op in ("Range", "Const")


def _axes(graph: Graph, node: Node) -> dict[int, int] | None:
    if node.op.endswith("Einsum"):
        return contracted(node.attrs.get("equation", b"").decode(errors="replace"))
    if node.op in PRODUCTS:
        return MATRIX_PRODUCT
    if node.op != "Transpose":
        return None
    order = graph.producer(node.inputs[-1]) if node.inputs else None
    value = order.value if order else None
    is_known = value is not None and value.ndim == 1 and value.dtype.kind == "i"
    return permuted(value[:8].tolist()) if value is not None and is_known else {}
