"""The best reference: the graph that was saved with the checkpoint."""

from __future__ import annotations

from typing import Any

import numpy as np

from . import heads
from .graph import Edge, UnusableGraphError
from .graph_search import GraphSearch
from .landmarks import Landmarks
from .pruned_graph import PrunedGraph
from .variables import Variables

MOST_STATE_VALUES = 2**25
"""Per layer, in a fixed batch. A TPU's batch can need more memory than any laptop has."""


class OwnGraph(PrunedGraph):
    """Gives `hidden_states.N`, and those of the wanted `layers` that the graph has."""

    def __init__(
        self, found: GraphSearch, variables: Variables, landmarks: Landmarks, layers: list[str]
    ) -> None:
        fixed: list[int | None] = found.feeds["input_ids"].edge.shape or [None, None]
        self._rows, self.length = fixed
        width = (found.states[-1].shape or [None])[-1]
        if (self._rows or 1) * (self.length or 1) * (width or 1) > MOST_STATE_VALUES:
            raise UnusableGraphError(f"its graph is fixed to a batch of {self._rows}, too large")
        feeds = dict(found.feeds)
        outputs = {f"hidden_states.{n}": state for n, state in enumerate(found.states)}
        self.missing = []
        for layer in layers:
            try:
                outputs[layer] = _find(layer, found, variables, landmarks)
            except UnusableGraphError:
                self.missing.append(layer)
        self.slots: int | None = None
        """At how many positions of a row it predicts words, if that is fixed."""
        if heads.WORDS in outputs and (positions := found.positions_for(outputs[heads.WORDS])):
            feeds["positions"] = positions
            self.slots = (positions.edge.shape or [None])[-1]
        linear = outputs.get(heads.LINEAR)
        self.use_of_logits = heads.use_of(found.graph, linear) if linear else None
        super().__init__(found.graph, variables, feeds, outputs)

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
            for name, value in self.fetch(inputs).items()
        }
        if heads.WORDS in outputs:
            words = outputs[heads.WORDS]
            outputs[heads.WORDS] = (
                words[:, : positions.shape[1]]
                if gathered
                else np.take_along_axis(words, positions[..., None], axis=1)
            )
        return outputs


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
