"""PEGASUS's network twice: as the graph of its training, and written out by variable names."""

from __future__ import annotations

from typing import Any

import numpy as np

from hubport.reference.workers import disclosures
from hubport.reference.workers.kit import File
from hubport.reference.workers.tf1 import Variables
from hubport.reference.workers.tf1.graph import Edge, Graph, UnusableGraphError, ancestors
from hubport.reference.workers.tf1.graph_search import Feed
from hubport.reference.workers.tf1.pruned_graph import PrunedGraph

TABLE = "embeddings/weights"
MOST_LOGITS = 2**28


class SavedGraph(PrunedGraph):
    """The table is used three times: for the inputs, for the targets, and for the logits."""

    def __init__(self, meta: File | None, variables: Variables) -> None:
        if meta is None:
            raise UnusableGraphError("none was saved")
        graph, stored = Graph(meta), variables.edited.stored_as(variables.in_tower(TABLE))
        tables = [node for node, part in graph.parts.items() if part.variable in stored]
        readers = graph.readers(tables, ("Cast",))
        logits = next((Edge(node) for node in readers if node.op == "MatMul"), None)
        before = ancestors([logits] if logits else [])
        lookups = [node for node in before if node in readers and "Gather" in node.op]
        if logits is None or len(lookups) != 2:
            raise UnusableGraphError("its graph holds no forward pass")
        feeds = [Feed(node.inputs[1], node.attr["Tindices"].type) for node in lookups]
        shapes: list[Any] = [each.shape or [None] for each in (logits, *(f.edge for f in feeds))]
        if any(None in shape for shape in shapes) or np.prod(shapes[0]) > MOST_LOGITS:
            raise UnusableGraphError("its graph's batch is too large, or of no known size")
        self._batch, self.lengths = shapes[1][0], [shape[1] for shape in shapes[1:]]
        scores = (Edge(node).shape for node in before if node.op == "Softmax")
        self.heads = next((shape[1] for shape in scores if shape), None)
        super().__init__(graph, variables, dict(zip(("inputs", "targets"), feeds)), {"": logits})

    def teacher_forced(self, inputs: Any, targets: Any) -> Any:
        (count, width), runs = targets.shape, []
        for start in range(0, count, self._batch):
            rows = np.arange(start, start + self._batch) % count
            padded = (
                np.pad(ids[rows], [(0, 0), (0, length - ids.shape[1])])
                for ids, length in zip((inputs, targets), self.lengths)
            )
            logits = self.fetch(dict(zip(("inputs", "targets"), padded)))[""]
            runs.append(logits.reshape(self._batch, self.lengths[1], -1)[:, :width].copy())
        return np.concatenate(runs)[:count]


class Forward:
    """`encode` and `decode` give what enters each layer, then what leaves the closing norm."""

    def __init__(self, variables: Variables, heads: int) -> None:
        self._variables, self._heads = variables, heads
        self.feed_forward_variables = [
            f"{layer}/ffn/{name}"
            for layer in variables.scopes(r"\w+coder/layer_\d+")
            for name in ("dense/kernel", "dense/bias", "dense_1/kernel")
        ]

    def get(self, name: str) -> Any:
        return self._variables.value(self._variables.in_tower(name))

    def encode(self, inputs: Any) -> list[Any]:
        words = self._embedded(inputs)
        states = words + self._rounded(self._time_signal(*words.shape[1:]))
        return self._stack("encoder", states, inputs[:, None] != 0)

    def decode(self, inputs: Any, memory: Any, targets: Any) -> list[Any]:
        words = np.pad(self._embedded(targets)[:, :-1], [(0, 0), (1, 0), (0, 0)])
        states = words + self._decoder_signal(*words.shape[1:])
        past = np.tri(targets.shape[1], dtype=bool)[None]
        return self._stack("decoder", states, past, (memory, inputs[:, None] != 0))

    def logits(self, states: Any) -> Any:
        return states @ self.get(TABLE).T

    def teacher_forced(self, inputs: Any, targets: Any) -> Any:
        return self.logits(self.decode(inputs, self.encode(inputs)[-1], targets)[-1])

    def _embedded(self, ids: Any) -> Any:
        table = self.get(TABLE)
        return table[ids] * np.float32(table.shape[1] ** 0.5)

    def _time_signal(self, length: int, width: int) -> Any:
        step = np.log(1e4) / max(width // 2 - 1, 1)
        times = np.arange(length)[:, None] * np.exp(-step * np.arange(width // 2))
        return np.concatenate([np.sin(times), np.cos(times)], axis=1)

    def _decoder_signal(self, length: int, width: int) -> Any:
        signal = self._time_signal(length, width)
        if not self._variables.edited.round_to:
            return signal.astype(np.float32)
        disclosures.patch("the sinusoids are rounded as stored, the first less the padding's row")
        stored = self._variables.edited.exact_value(self._variables.in_tower(TABLE))
        signal[0] -= width**0.5 * stored[0].astype(float)
        signal = self._rounded(signal)
        signal[0] += self._embedded(0)
        return signal

    def _rounded(self, values: Any) -> Any:
        return self._variables.edited.rounded(values.astype(np.float32)).astype(np.float32)

    def _stack(self, side: str, x: Any, sees: Any, memory: Any = None) -> list[Any]:
        states = []
        for layer in self._variables.scopes(rf"{side}/layer_\d+"):
            states.append(x)
            x = x + self._attention(f"{layer}/self_attention", x, None, sees)
            if memory:
                x = x + self._attention(f"{layer}/memory_attention", x, *memory)
            inner = np.maximum(0, self._dense(f"{layer}/ffn/dense", self._norm(f"{layer}/ffn", x)))
            x = x + self._dense(f"{layer}/ffn/dense_1", inner)
        return [*states, self._norm(side, x)]

    def _attention(self, scope: str, x: Any, memory: Any, sees: Any) -> Any:
        def split(name: str, states: Any) -> Any:
            projected = states @ self.get(f"{scope}/{name}_proj/kernel")
            return projected.reshape(*states.shape[:2], self._heads, -1).swapaxes(1, 2)

        x = self._norm(scope, x)
        memory = x if memory is None else memory
        query, key, value = split("q", x), split("k", memory), split("v", memory)
        scores = query * np.float32(query.shape[-1] ** -0.5) @ key.swapaxes(2, 3)
        scores = np.where(sees[:, None], scores, np.float32(-np.inf))
        weights = np.exp(scores - scores.max(axis=-1, keepdims=True))
        context = (weights / weights.sum(axis=-1, keepdims=True) @ value).swapaxes(1, 2)
        return context.reshape(x.shape) @ self.get(f"{scope}/output_proj/kernel")

    def _dense(self, scope: str, x: Any) -> Any:
        return x @ self.get(f"{scope}/kernel") + self.get(f"{scope}/bias")

    def _norm(self, scope: str, x: Any) -> Any:
        spread = np.sqrt(x.var(axis=-1, keepdims=True) + np.float32(1e-12))
        normed = (x - x.mean(axis=-1, keepdims=True)) / spread
        return normed * self.get(f"{scope}/LayerNorm/gamma") + self.get(f"{scope}/LayerNorm/beta")
