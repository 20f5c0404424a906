"""The graph of a fine-tuning run, in which positions come before texts."""

from __future__ import annotations

from typing import Any

import numpy as np

from hubport.reference.workers.tf1 import WORDS, heads, tf
from hubport.reference.workers.tf1.graph import PRODUCTS, Edge, Node, UnusableGraphError, ancestors
from hubport.reference.workers.tf1.graph_search import Feed, GraphSearch
from hubport.reference.workers.tf1.own_graph import MOST_STATE_VALUES
from hubport.reference.workers.tf1.pruned_graph import PrunedGraph
from hubport.reference.workers.tf1.variables import Variables

_GATHERS = ("Gather", "GatherV2", "ResourceGather")
_INT32, _FLOAT32 = tf.int32.as_datatype_enum, tf.float32.as_datatype_enum


class XlnetSearch(GraphSearch):
    def _encoder(self, layers: list[str], norms: list[str]) -> list[Edge]:
        variables = self._variables
        if not self._uses(variables.in_tower("layer_0/rel_attn/q/kernel"), PRODUCTS):
            raise UnusableGraphError("its graph holds no forward pass")
        if variables.has("mask_emb/mask_emb") and self._uses(
            variables.in_tower("mask_emb/mask_emb"), ("Tile", "Mul")
        ):
            raise UnusableGraphError("a pretraining graph takes a memory, and reversed texts")
        # The first residual connection adds the embeddings to what attention made of them.
        norm = _one(self._norms("layer_0/rel_attn/LayerNorm/beta"))
        nodes = ancestors([Edge(norm)])
        embedded = _back(_one([n for n in nodes if n.op == "Mean"]), 0, 1)
        lookups = self._uses(variables.in_tower(self._landmarks.tables[WORDS]), _GATHERS)
        one_hots = [node for node in ancestors([embedded]) if node.op == "OneHot"]
        ids = _back(one_hots[0], 0) if one_hots else _back(_one(lookups), 1)
        # Segments are compared with each other, and the mask with zero once a memory's is joined.
        types = _back(_one([node for node in nodes if node.op == "Equal"]), 0, 0)
        padding = _back(_one([node for node in nodes if node.op == "Greater"]), 0, 0, 1, 0)
        self.feeds = {
            "input_ids": Feed(ids, _INT32),
            "token_type_ids": Feed(types, _INT32),
            "padding": Feed(padding, _FLOAT32),
        }
        return self._chain(embedded, norms)


class XlnetGraph(PrunedGraph):
    def __init__(self, found: XlnetSearch, variables: Variables, head_scope: str | None) -> None:
        self.length, self._rows = found.feeds["input_ids"].edge.shape or [None, None]
        width = (found.states[-1].shape or [None])[-1]
        if (self._rows or 1) * (self.length or 1) * (width or 1) > MOST_STATE_VALUES:
            raise UnusableGraphError(f"its graph is fixed to a batch of {self._rows}, too large")
        outputs = {f"hidden_states.{n}": state for n, state in enumerate(found.states)}
        self.use_of_logits = None
        if head_scope:
            outputs["logits"] = found.after_bias([variables.anywhere(f"{head_scope}/logit/bias")])
            self.use_of_logits = heads.use_of(found.graph, outputs["logits"])
        super().__init__(found.graph, variables, found.feeds, outputs)

    def run(self, inputs: dict[str, Any]) -> dict[str, Any]:
        """Each output with a row for each text, whatever batch size the graph is fixed to."""
        inputs = {**inputs, "padding": 1 - inputs["attention_mask"]}
        count = len(inputs["input_ids"])
        size, runs = self._rows or count, []
        for start in range(0, count, size):
            rows = np.arange(start, start + size) % count
            run = self.fetch({name: array[rows].T for name, array in inputs.items()})
            runs.append({n: v if n == "logits" else v.swapaxes(0, 1) for n, v in run.items()})
        return {name: np.concatenate([run[name] for run in runs])[:count] for name in runs[0]}


def _one(nodes: list[Node]) -> Node:
    if not nodes:
        raise UnusableGraphError("its graph takes its inputs in an unknown form")
    return min(nodes, key=lambda node: node.order)


def _back(node: Node, *operands: int) -> Edge:
    """Follow these operands in turn towards the inputs."""
    edge = Edge(node)
    for operand in operands:
        if operand >= len(edge.node.inputs):
            raise UnusableGraphError("its graph takes its inputs in an unknown form")
        edge = edge.node.inputs[operand]
    return edge
