"""Running the part of a graph that lies between some inputs and some outputs, in float32."""

from __future__ import annotations

from typing import Any

from .. import disclosures
from ..tensorflow.pure_ops import why_impure
from .graph import VARIABLE_OPS, Edge, Graph, Node, UnusableGraphError, ancestors
from .graph_search import Feed
from .variables import Variables, tf

_FLOAT32 = tf.float32.as_datatype_enum
_NARROW = (tf.float16.as_datatype_enum, tf.bfloat16.as_datatype_enum)


class Pruned:
    def __init__(
        self, graph: Graph, variables: Variables, feeds: dict[str, Feed], outputs: dict[str, Edge]
    ) -> None:
        self._variables = variables
        self._outputs = {name: edge.name for name, edge in outputs.items()}
        self._inputs = {name: f"fed/{name}" for name in feeds}
        self._cuts = {feed.edge: self._inputs[name] for name, feed in feeds.items()}
        nodes = ancestors(outputs.values(), self._cuts)
        self._parts = {node.name: graph.parts[node] for node in nodes if node in graph.parts}
        self._check(nodes)
        pruned = tf.compat.v1.GraphDef(versions=graph.versions)
        for name, feed in feeds.items():
            _add_placeholder(pruned, self._inputs[name], feed.dtype)
        for node in nodes:
            self._add(pruned, node)
        self._session = _open_session(pruned)
        if graph.had_dropout:
            disclosures.patch("dropout is removed from the checkpoint's graph")
        if any(value.type in _NARROW for node in nodes for value in node.definition.attr.values()):
            disclosures.patch("the graph's half-precision operations run in float32")

    def run(self, inputs: dict[str, Any]) -> dict[str, Any]:
        values = {placeholder: inputs[name] for name, placeholder in self._inputs.items()}
        for name, part in self._parts.items():
            values[name] = self._variables.value(part.variable)[part.where]
        feeds = {f"{name}:0": value for name, value in values.items()}
        try:
            return dict(self._session.run(self._outputs, feeds))
        except tf.errors.InvalidArgumentError as error:  # it may fix sizes that it does not declare
            raise UnusableGraphError("its graph fails on the probes") from error

    def _check(self, nodes: list[Node]) -> None:
        if why := why_impure((node.op for node in nodes), also=(*VARIABLE_OPS, "ResourceGather")):
            raise UnusableGraphError(why)
        if any(node.op == "Placeholder" for node in nodes):
            raise UnusableGraphError("its graph takes further inputs")
        if any(part.variable not in self._variables.shapes for part in self._parts.values()):
            raise UnusableGraphError("its graph needs variables that are not stored")
        # Their digits are lost, so float32 would not give the model that was meant.
        if any(n.op == "Const" and n.definition.attr["dtype"].type in _NARROW for n in nodes):
            raise UnusableGraphError("its graph has constants in half precision")

    def _add(self, pruned: Any, node: Node) -> None:
        inputs = [self._cuts.get(edge, edge.name) for edge in node.inputs]
        if node.op in VARIABLE_OPS:
            _add_placeholder(pruned, node.name, _FLOAT32)
        elif node.op == "ResourceGather":
            gather = pruned.node.add(name=node.name, op="Gather", input=inputs)
            gather.attr["Tparams"].type = _FLOAT32
            gather.attr["Tindices"].type = node.definition.attr["Tindices"].type
        else:
            copy = pruned.node.add(name=node.name, op=node.op, input=inputs)
            for key, value in node.definition.attr.items():
                if not key.startswith("_"):  # placement, TPU replication and recorded shapes
                    copy.attr[key].CopyFrom(value)
                    if value.type in _NARROW:
                        copy.attr[key].type = _FLOAT32


def _add_placeholder(pruned: Any, name: str, dtype: int) -> None:
    placeholder = pruned.node.add(name=name, op="Placeholder")
    placeholder.attr["dtype"].type = _FLOAT32 if dtype in _NARROW else dtype
    placeholder.attr["shape"].shape.unknown_rank = True


def _open_session(pruned: Any) -> Any:
    with tf.Graph().as_default() as graph:
        try:
            tf.import_graph_def(pruned, name="")
        except (ValueError, tf.errors.OpError) as error:
            raise UnusableGraphError("this TensorFlow cannot import its graph") from error
    config = tf.compat.v1.ConfigProto(device_count={"GPU": 0})
    config.graph_options.rewrite_options.disable_meta_optimizer = True  # run it as it was written
    return tf.compat.v1.Session(graph=graph, config=config)
