"""Finding a model's inputs, layers, settings and heads in its graph.

Every script names its nodes differently, so the search starts from the variables, and follows
what the graph does with them. That holds for the inputs too: the ids are whatever indexes the word
table, and no placeholder's name is read.
"""

from __future__ import annotations

from typing import Any, Container, NamedTuple

from ..tensorflow.text_inputs import TYPES, WORDS
from .config import ACTIVATION, EPSILON, HEADS, LAYERS
from .graph import ADDS, PRODUCTS, Edge, Graph, Node, UnusableGraphError, ancestors
from .landmarks import Landmarks
from .variables import Variables, tf

_GATHERS = ("Gather", "GatherV2", "ResourceGather")
_REARRANGES = ("Reshape", "Transpose", "ExpandDims", "Cast", "ConcatV2")
_TANH_GELU_FACTOR = 0.044715

# The ways back from where an input is used to where it arrives: which operand to follow.
_RESHAPED = {"Reshape": 0, "ExpandDims": 0, "Cast": 0}
_TO_IDS = {**_RESHAPED, "OneHot": 0, "DynamicPartition": 0, "FloorDiv": 0}
_TO_MASK = {**_RESHAPED, "StridedSlice": 0, "Mul": 1, **dict.fromkeys(PRODUCTS, 1)}
_TO_POSITIONS = {**_RESHAPED, "Add": 0, "AddV2": 0}


class Feed(NamedTuple):
    """Where the graph is cut to take an input, and the type that it expects there."""

    edge: Edge
    dtype: int


class GraphSearch:
    """One tower's inputs and hidden states. Heads are looked for on request."""

    def __init__(self, graph: Graph, variables: Variables, landmarks: Landmarks) -> None:
        self.graph = graph
        self._variables = variables
        self._landmarks = landmarks
        self.feeds: dict[str, Feed] = {}
        self.dealt_among = 1
        """The word table's partitions, if `embedding_lookup` finds an id's by its remainder."""
        layers, norms = variables.scopes(landmarks.layers), landmarks.layer_norms(variables)
        if landmarks.final_norm:
            self.states = self._decoder([*norms, landmarks.final_norm])
        else:
            self.states = self._encoder(layers, norms)

    def settings(self) -> dict[str, Any]:
        """What the first layer shows. The forward pass needs it for what the graph cannot run."""
        nodes = ancestors(self.states[1:2], self.states[:1])
        found = {HEADS: _heads(nodes), ACTIVATION: _activation(nodes), EPSILON: _epsilon(nodes)}
        if group := self._landmarks.layer_group:
            found[LAYERS] = (len(self.states) - 1) // len(self._variables.scopes(group))
        return {key: value for key, value in found.items() if value is not None}

    def pooler(self) -> Edge:
        dense = self.after_bias([self._variables.in_tower("pooler/dense/bias")])
        tanhs = [node for node in self.graph.consumers[dense.node] if node.op == "Tanh"]
        return Edge(_found(tanhs, "pooler")[0])

    def after_bias(self, biases: list[str]) -> Edge:
        """The last of the layers with these `biases`, as applied to this tower's states."""
        applied = [n for bias in biases for n in self._on_states(self._uses(bias, ADDS))[:1]]
        return Edge(max(_found(applied, "head"), key=lambda node: node.order))

    def tied_logits(self) -> Edge:
        uses = self._uses(self._variables.in_tower(self._landmarks.tables[WORDS]), PRODUCTS)
        return Edge(_found(self._on_states(uses), "head")[0])

    def positions_for(self, logits: Edge) -> Feed | None:
        """A head that predicts words mostly sees only the masked positions."""
        head = ancestors([logits], [self.states[-1]])
        gathers = [node for node in head if node.op in _GATHERS]
        gathers = [node for node in gathers if self.states[-1].node in ancestors(node.inputs[:1])]
        return _arrival(gathers[-1], 1, _TO_POSITIONS) if gathers else None

    def _encoder(self, layers: list[str], norms: list[str]) -> list[Edge]:
        """What enters the first layer, then what leaves each layer's closing norm.

        The graph says which layer is the first. A number may be the user's, and wrong.
        """
        queries = (f"{layer}/attention/self/query/kernel" for layer in layers)
        stored = map(self._variables.in_tower, filter(self._variables.has, queries))
        embedded = _first([node for each in stored for node in self._uses(each, PRODUCTS)]).inputs[
            0
        ]
        states = self._chain(embedded, norms)
        self._find_lookup("input_ids", WORDS, embedded)
        self._find_lookup("token_type_ids", TYPES, embedded)
        # Attention adds a large negative multiple of 1 - mask to its scores.
        inverted = [node for node in ancestors(states[1:2], [embedded]) if _is_one_minus(node)]
        self.feeds["attention_mask"] = _arrival(_found(inverted, "mask")[-1], 1, _TO_MASK)
        return states

    def _decoder(self, norms: list[str]) -> list[Edge]:
        """What enters each block's first norm, then what leaves the closing one."""
        uses = {norm: self._norms(norm) for norm in norms}
        first = _first([node for nodes in uses.values() for node in nodes])
        *blocks, last = self._chain(Edge(first), [n for n in norms if first not in uses[n]])
        states = [*map(_before_norm, blocks), last]
        self._find_lookup("input_ids", WORDS, states[0])
        return states

    def _chain(self, start: Edge, norms: list[str]) -> list[Edge]:
        """`start`, then each use of the `norms` that builds on the one before.

        That follows shared layers as often as they run, and leaves out other replicas.
        """
        uses = [self._norms(norm) for norm in norms]
        chain = [start]
        for node in sorted((node for nodes in uses for node in nodes), key=lambda n: n.order):
            if any(chain[-1] in each.inputs for each in ancestors([Edge(node)], chain[-1:])):
                chain.append(Edge(node))
        if not all(any(Edge(node) in chain for node in nodes) for nodes in uses):
            raise UnusableGraphError("its graph does not run every layer")
        return chain

    def _norms(self, beta: str) -> list[Node]:
        """A norm ends by adding beta, or by adding the difference of beta and the scaled mean."""
        stored = self._variables.in_tower(beta)
        after = [n for sub in self._uses(stored, ("Sub",)) for n in self.graph.consumers[sub]]
        return [*self._uses(stored, ADDS), *(node for node in after if node.op in ADDS)]

    def _find_lookup(self, name: str, table: str, embedded: Edge) -> None:
        """The nearest one counts: ELECTRA's discriminator reads what its generator wrote."""
        kinds = (*_GATHERS, *PRODUCTS)
        uses = set(self._uses(self._variables.in_tower(self._landmarks.tables[table]), kinds))
        lookup = _found([node for node in ancestors([embedded]) if node in uses], name)[-1]
        self.feeds[name] = _arrival(lookup, int(lookup.op in _GATHERS), _TO_IDS, table == TYPES)
        router = lookup.inputs[1].node
        if name == "input_ids" and router.op == "DynamicPartition":
            routing = ancestors(router.inputs[1:], [self.feeds[name].edge])
            if any(node.op in ("FloorMod", "Mod") for node in routing):
                self.dealt_among = router.attr["num_partitions"].i

    def _uses(self, stored: str, ops: Container[str]) -> list[Node]:
        """The nodes of these kinds that take the variable, however it is rearranged on the way."""
        sources = self._variables.edited.stored_as(stored)
        held = [node for node, part in self.graph.parts.items() if part.variable in sources]
        return [node for node in self.graph.readers(held, _REARRANGES) if node.op in ops]

    def _on_states(self, nodes: list[Node]) -> list[Node]:
        return [node for node in nodes if self.states[0].node in ancestors([Edge(node)])]


def _arrival(user: Node, operand: int, way_back: dict[str, int], may_be_flat: bool = False) -> Feed:
    """The earliest tensor with a row for each text, from which `user` gets this operand.

    Some scripts take the token types flat, which the lookup makes them anyway.
    """
    feed = None
    while True:
        edge = user.inputs[operand]
        if edge.node.op != "OneHot" and (edge.shape is None or len(edge.shape) == 2):
            feed = Feed(edge, _operand_type(user))
        if edge.node.op not in way_back:
            break
        user, operand = edge.node, way_back[edge.node.op]
    if feed is None and may_be_flat and len(edge.shape or ()) == 1:
        feed = Feed(edge, _operand_type(user))
    if feed is None:
        raise UnusableGraphError("its graph takes its inputs in an unknown form")
    return feed


def _operand_type(user: Node) -> int:
    attributes = user.attr
    if user.op == "OneHot" and "TI" not in attributes:  # exports strip attributes at their defaults
        return int(tf.int64.as_datatype_enum)
    key = next(key for key in ("SrcT", "TI", "Tindices", "T") if key in attributes)
    return int(attributes[key].type)


def _before_norm(normed: Edge) -> Edge:
    means = [node for node in ancestors([normed]) if node.op == "Mean"]
    plain = [node for node in means if not node.inputs[0].node.op.startswith("Square")]
    return _found(plain, "layer norm")[-1].inputs[0]


def _is_one_minus(node: Node) -> bool:
    if node.op != "Sub" or (first := node.inputs[0].node).op != "Const":
        return False
    value = tf.make_ndarray(first.attr["value"].tensor)
    return bool(value.dtype.kind != "i" and value.shape == () and value == 1)


def _first(nodes: list[Node]) -> Node:
    return min(_found(nodes, "forward pass"), key=lambda node: node.order)


def _found(nodes: list[Node], what: str) -> list[Node]:
    if not nodes:
        raise UnusableGraphError(f"its graph holds no {what}")
    return nodes


def _heads(nodes: list[Node]) -> int | None:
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
    fused = (node.attr["epsilon"].f for node in nodes if node.op.startswith("FusedBatchNorm"))
    terms.update(float(f"{epsilon:.6g}") for epsilon in fused if epsilon)
    terms.discard(None)
    return terms.pop() if len(terms) == 1 else None


def _scalar(node: Node) -> float | None:
    """A constant as it was written in the code, before it became a float32."""
    if node.op != "Const" or (tensor := node.attr["value"].tensor).tensor_shape.dim:
        return None
    return float(f"{tf.make_ndarray(tensor):.6g}") if tensor.dtype == tf.float32 else None
