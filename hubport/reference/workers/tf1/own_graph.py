"""The best reference: the graph that was saved with the checkpoint.

Only the part between the inputs and the outputs runs, and in float32.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from .. import disclosures
from ..tensorflow.pure_ops import why_impure
from . import heads
from .graph import VARIABLE_OPS, Edge, Graph, Node, UnusableGraphError, ancestors
from .graph_search import GraphSearch
from .landmarks import Landmarks
from .variables import Variables, tf

MOST_STATE_VALUES = 2**25
"""Per layer, in a fixed batch. A TPU's batch can need more memory than any laptop has."""
_FLOAT32 = tf.float32.as_datatype_enum
_NARROW = (tf.float16.as_datatype_enum, tf.bfloat16.as_datatype_enum)


class OwnGraph:
    """Gives `hidden_states.N`, and those of the wanted `layers` that the graph has."""

    def __init__(
        self, found: GraphSearch, variables: Variables, landmarks: Landmarks, layers: list[str]
    ) -> None:
        fixed: list[int | None] = found.feeds["input_ids"].edge.shape or [None, None]
        self._rows, self.length = fixed
        width = (found.states[-1].shape or [None])[-1]
        if (self._rows or 1) * (self.length or 1) * (width or 1) > MOST_STATE_VALUES:
            raise UnusableGraphError(f"its graph is fixed to a batch of {self._rows}, too large")
        self._variables = variables
        self._feeds = dict(found.feeds)
        self._outputs = {f"hidden_states.{n}": state for n, state in enumerate(found.states)}
        self.missing = []
        for layer in layers:
            try:
                self._outputs[layer] = _find(layer, found, variables, landmarks)
            except UnusableGraphError:
                self.missing.append(layer)
        self.slots: int | None = None
        """At how many positions of a row it predicts words, if that is fixed."""
        if heads.WORDS in self._outputs and (
            positions := found.positions_for(self._outputs[heads.WORDS])
        ):
            self._feeds["positions"] = positions
            self.slots = (positions.edge.shape or [None])[-1]
        linear = self._outputs.get(heads.LINEAR)
        self.use_of_logits = heads.use_of(found.graph, linear) if linear else None
        self._prune(found.graph)

    @property
    def variables(self) -> set[str]:
        """Those that it runs with, by their names in the file."""
        return {part.variable for part in self._parts.values()}

    def run(self, inputs: dict[str, Any]) -> dict[str, Any]:
        """Each output as a table per row of `inputs`, whatever batch size the graph is fixed to."""
        count = len(inputs["input_ids"])
        size = self._rows or count
        runs = []
        for start in range(0, count, size):
            rows = np.arange(start, start + size) % count
            runs.append(self._run_batch({name: each[rows] for name, each in inputs.items()}))
        return {name: np.concatenate([run[name] for run in runs])[:count] for name in runs[0]}

    def _run_batch(self, inputs: dict[str, Any]) -> dict[str, Any]:
        positions = inputs["positions"]
        if gathered := "positions" in self._feeds:
            slots = self.slots or positions.shape[1]
            inputs = {**inputs, "positions": positions[:, np.arange(slots) % positions.shape[1]]}
        outputs = {
            name: value.reshape(len(positions), -1, value.shape[-1])
            for name, value in self._fetch(inputs).items()
        }
        if heads.WORDS in outputs:
            words = outputs[heads.WORDS]
            outputs[heads.WORDS] = (
                words[:, : positions.shape[1]]
                if gathered
                else np.take_along_axis(words, positions[..., None], axis=1)
            )
        return outputs

    def _fetch(self, inputs: dict[str, Any]) -> Any:
        values = {}
        for name, feed in self._feeds.items():
            is_flat = len(feed.edge.shape or ()) == 1
            values[f"fed/{name}:0"] = inputs[name].ravel() if is_flat else inputs[name]
        for name, part in self._parts.items():
            values[f"{name}:0"] = self._variables.stored_value(part.variable)[part.where]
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
        self._session = _open_session(pruned)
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


def _find(layer: str, found: GraphSearch, variables: Variables, landmarks: Landmarks) -> Edge:
    if layer == heads.POOLER:
        return found.pooler()
    if layer in (heads.LINEAR, heads.SQUAD):
        return found.after_bias([linear.bias for linear in variables.task_layers()])
    if layer in heads.SPAN_ENDS:
        variables.edited.take_names([linear.bias for linear in variables.task_layers()])
        return found.after_bias([variables.task_layers()[heads.SPAN_ENDS.index(layer)].bias])
    biases = {
        heads.WORDS: landmarks.word_bias,
        heads.SENTENCES: "cls/seq_relationship/output_bias",
        heads.REPLACED: "discriminator_predictions/dense_1/bias",
    }
    bias = biases[layer]
    return found.after_bias([variables.anywhere(bias)]) if bias else found.tied_logits()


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


def _open_session(pruned: Any) -> Any:
    with tf.Graph().as_default() as graph:
        try:
            tf.import_graph_def(pruned, name="")
        except (ValueError, tf.errors.OpError) as error:
            raise UnusableGraphError("this TensorFlow cannot import its graph") from error
    config = tf.compat.v1.ConfigProto(device_count={"GPU": 0})
    config.graph_options.rewrite_options.disable_meta_optimizer = True  # run it as it was written
    return tf.compat.v1.Session(graph=graph, config=config)
