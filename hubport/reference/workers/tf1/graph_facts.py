"""What a graph shows without being run: the settings of its layers, and the purpose of a head.

The forward pass needs the settings to compute what the graph does not, such as longer texts.
"""

from __future__ import annotations

from typing import Any, Iterator

from .config import ACTIVATION, EPSILON, HEADS
from .graph import ADDS, PRODUCTS, Edge, Graph, Node, ancestors
from .variables import tf

SOFTMAX, SIGMOID, SQUARED_ERROR, HALVES = "softmax", "sigmoid", "squared error", "halves"

_TANH_GELU_FACTOR = 0.044715
_RESHAPES = ("Reshape", "Squeeze", "Transpose", "Cast", "ConcatV2")


def layer_settings(states: list[Edge]) -> dict[str, Any]:
    """The settings of the layer between the first two hidden states."""
    nodes = ancestors(states[1:2], states[:1])
    found = {HEADS: _head_count(nodes), ACTIVATION: _activation(nodes), EPSILON: _epsilon(nodes)}
    return {key: value for key, value in found.items() if value is not None}


def use_of(graph: Graph, logits: Edge) -> str | None:
    """What the loss or the prediction does with a head's logits."""
    readers = list(_readers(graph, logits.node))
    ops = {node.op for node in readers}
    if any(_piece_count(node) == 2 for node in readers):
        return HALVES
    if "Sigmoid" in ops or {"GreaterEqual", "Neg"} <= ops:  # the second is its cross-entropy
        return SIGMOID
    if any("Softmax" in op or op == "ArgMax" for op in ops):
        return SOFTMAX
    of_errors = {each.op for node in readers if node.op == "Sub" for each in _readers(graph, node)}
    return SQUARED_ERROR if "SquaredDifference" in ops or "Square" in of_errors else None


def _readers(graph: Graph, node: Node) -> Iterator[Node]:
    pending, seen = [node], set()
    while pending:
        for consumer in graph.consumers[pending.pop()]:
            if consumer not in seen:
                seen.add(consumer)
                yield consumer
                pending += [consumer] if consumer.op in _RESHAPES else []


def _piece_count(node: Node) -> int | None:
    keys = (key for key in ("num", "num_split") if key in node.definition.attr)
    return next((node.definition.attr[key].i for key in keys), None)


def _head_count(nodes: list[Node]) -> int | None:
    """Attention's scores are (batch, heads, length, length), and made of two tensors of rank 4."""
    for node in nodes:
        shapes = [edge.shape or [] for edge in (Edge(node), *node.inputs)]
        if node.op in PRODUCTS and all(len(shape) == 4 for shape in shapes):
            _, heads, queries, keys = shapes[0]
            return heads if queries == keys else None
    return None


def _activation(nodes: list[Node]) -> str | None:
    ops = {node.op for node in nodes}
    if ops & {"Erf", "Erfc"}:
        return "gelu"
    if "Tanh" in ops:
        return "gelu_new" if _TANH_GELU_FACTOR in map(_scalar, nodes) else None
    return "relu" if "Relu" in ops else None


def _epsilon(nodes: list[Node]) -> float | None:
    sums = (node.inputs[0].node for node in nodes if node.op in ("Rsqrt", "Sqrt"))
    terms = {_scalar(term.node) for node in sums if node.op in ADDS for term in node.inputs}
    terms.discard(None)
    return terms.pop() if len(terms) == 1 else None


def _scalar(node: Node) -> float | None:
    """A constant as it was written in the code, before it became a float32."""
    if node.op != "Const" or (tensor := node.definition.attr["value"].tensor).tensor_shape.dim:
        return None
    return float(f"{tf.make_ndarray(tensor):.6g}") if tensor.dtype == tf.float32 else None
