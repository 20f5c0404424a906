"""The part of a saved graph between some inputs and some outputs, which runs in float32."""

from __future__ import annotations

from typing import Any, Mapping

from .. import disclosures
from ..tensorflow.pure_ops import why_impure
from .graph import PRODUCTS, VARIABLE_OPS, Edge, Graph, Node, UnusableGraphError, ancestors
from .graph_search import Feed
from .variables import Variables, tf

_FLOAT32 = tf.float32.as_datatype_enum
_NARROW = (tf.float16.as_datatype_enum, tf.bfloat16.as_datatype_enum)


class PrunedGraph:
    def __init__(
        self,
        graph: Graph,
        variables: Variables,
        feeds: Mapping[str, Feed],
        outputs: Mapping[str, Edge],
    ) -> None:
        self._variables = variables
        self._feeds = dict(feeds)
        self._outputs = dict(outputs)
        self._narrow: dict[str, Any] = {}
        """The variables that the session takes in half precision, with their dtypes."""
        self._prune(graph)

    @property
    def variables(self) -> set[str]:
        """Those that it runs with, by their names in the file."""
        return {part.variable for part in self._parts.values()}

    def fetch(self, inputs: dict[str, Any]) -> Any:
        """The outputs for one batch, which must have any shape that the graph is fixed to."""
        values = {}
        for name, feed in self._feeds.items():
            is_flat = len(feed.edge.shape or ()) == 1
            values[f"fed/{name}:0"] = inputs[name].ravel() if is_flat else inputs[name]
        read = self._variables.edited.stored_to_feed
        weights = {name: read(part.variable)[part.where] for name, part in self._parts.items()}
        if (narrow := {n: w.dtype for n, w in weights.items() if w.itemsize < 4}) != self._narrow:
            self._narrow, self._session = narrow, _open_session(_widening(self._pruned, narrow))
        values.update((f"{name}:0", weight) for name, weight in weights.items())
        try:
            return self._session.run({n: edge.name for n, edge in self._outputs.items()}, values)
        except tf.errors.InvalidArgumentError as error:  # it may fix sizes that it does not declare
            raise UnusableGraphError("its graph fails on the probes") from error

    def _prune(self, graph: Graph) -> None:
        cuts = {feed.edge: f"fed/{name}" for name, feed in self._feeds.items()}
        nodes = ancestors(self._outputs.values(), cuts)
        self._parts = {node.name: graph.parts[node] for node in nodes if node in graph.parts}
        self._check(nodes)
        pruned = tf.compat.v1.GraphDef(versions=graph.versions)
        for name, feed in self._feeds.items():
            _add_placeholder(pruned, f"fed/{name}", feed.dtype)
        for node in nodes:
            _add_node(pruned, node, [cuts.get(edge, edge.name) for edge in node.inputs])
        self._pruned, self._session = pruned, _open_session(pruned)
        if graph.had_dropout:
            disclosures.patch("dropout is removed from the checkpoint's graph")
        if any(value.type in _NARROW for node in nodes for value in node.attr.values()):
            disclosures.patch("the graph's half-precision operations run in float32")

    def _check(self, nodes: list[Node]) -> None:
        if why := why_impure((node.op for node in nodes), also=(*VARIABLE_OPS, "ResourceGather")):
            raise UnusableGraphError(why)
        if any(node.op == "Placeholder" for node in nodes):
            raise UnusableGraphError("its graph takes further inputs")
        if any(part.variable not in self._variables.edited.stored for part in self._parts.values()):
            raise UnusableGraphError("its graph needs variables that are not stored")
        # Their digits are lost, so float32 would not give the model that was meant.
        if any(n.op == "Const" and n.attr["dtype"].type in _NARROW for n in nodes):
            raise UnusableGraphError("its graph has constants in half precision")


def _add_node(pruned: Any, node: Node, inputs: list[str]) -> None:
    if node.op in VARIABLE_OPS:
        _add_placeholder(pruned, node.name, _FLOAT32)
    elif node.op == "ResourceGather":
        gather = pruned.node.add(name=node.name, op="Gather", input=inputs)
        gather.attr["Tparams"].type = _FLOAT32
        gather.attr["Tindices"].type = node.attr["Tindices"].type
    else:
        copy = pruned.node.add(name=node.name, op=node.op, input=inputs)
        for key, value in node.attr.items():
            if not key.startswith("_"):  # placement, TPU replication and recorded shapes
                copy.attr[key].CopyFrom(value)
                if value.type in _NARROW:
                    copy.attr[key].type = _FLOAT32


def _add_placeholder(pruned: Any, name: str, dtype: int) -> None:
    placeholder = pruned.node.add(name=name, op="Placeholder")
    placeholder.attr["dtype"].type = _FLOAT32 if dtype in _NARROW else dtype
    placeholder.attr["shape"].shape.unknown_rank = True


def _widening(pruned: Any, narrow: Mapping[str, Any]) -> Any:
    """A copy that is fed the `narrow` variables in their dtypes, and widens each where it is used.

    TensorFlow runs an operation as soon as it can, so it would widen all of them at the start.
    Each therefore waits for the last matrix product that the program made before it.
    """
    graph = tf.compat.v1.GraphDef(versions=pruned.versions)
    after: list[str] = []
    types = {name: tf.as_dtype(dtype).as_datatype_enum for name, dtype in narrow.items()}
    for node in pruned.node:
        (copy := graph.node.add()).CopyFrom(node)
        if node.name in types:
            copy.attr["dtype"].type = types[node.name]
        for place, tensor in enumerate(node.input):
            if dtype := types.get(tensor.partition(":")[0]):
                copy.input[place] = name = f"widened/{len(graph.node)}"
                cast = graph.node.add(name=name, op="Cast", input=[tensor, *after])
                cast.attr["SrcT"].type, cast.attr["DstT"].type = dtype, _FLOAT32
        if node.op in PRODUCTS:
            after = [f"^{node.name}"]
    return graph


def _open_session(pruned: Any) -> Any:
    with tf.Graph().as_default() as graph:
        try:
            tf.import_graph_def(pruned, name="")
        except (ValueError, tf.errors.OpError) as error:
            raise UnusableGraphError("this TensorFlow cannot import its graph") from error
    config = tf.compat.v1.ConfigProto(device_count={"GPU": 0})
    config.graph_options.rewrite_options.disable_meta_optimizer = True  # run it as it was written
    return tf.compat.v1.Session(graph=graph, config=config)
