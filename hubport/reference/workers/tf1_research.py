"""BERT, ALBERT, ELECTRA, ConvBERT and GPT-2 as their authors' TF1 code saved them.

The checkpoint's own graph runs where it can. A forward pass by variable names covers the rest,
and the recording says which did what.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from . import text_batches
from . import tf1_heads as heads
from .google_tokenizers import load_tokenizer, probes_and_batches
from .recording import Batch, Output, Probe, Recording
from .serve import Request, serve
from .text_batches import TokenBatch
from .tf1_forward import Forward
from .tf1_graph import UnusableGraphError
from .tf1_own_graph import OwnGraph
from .tf1_variables import Variables, tf

WORD_POSITIONS = 4
"""In each row."""


class Research:
    def __init__(self, request: Request) -> None:
        self._request = request
        self._family = request["family"]
        self._variables = Variables(request["prefix"], request["tower"], request["head_scope"])
        self._names = heads.outputs_of(request["head"], self._family, self._variables)
        self._tokenizer = request["tokenizer"] and load_tokenizer(request["tokenizer"])
        if self._family == "gpt2":
            self._words, self._length, self._types = self._rows("wte"), self._rows("wpe"), 0
        else:
            self._words, self._length, self._types = (
                self._rows(f"embeddings/{kind}_embeddings")
                for kind in ("word", "position", "token_type")
            )

    def round_weights(self, dtype: str) -> None:
        self._variables.round_to = dtype

    def record(self) -> Recording:
        try:
            return self._record_graph(self._own_graph())
        except UnusableGraphError as why:
            return self._record_forward(str(why))

    def _record_forward(self, why: str) -> Recording:
        forward, layers = self._forward(), list(self._names)
        probes, batches = self._batches(self._length)
        runs = [self._batch(batch, forward.run(self._inputs(batch), layers)) for batch in batches]
        name = f"{forward.name} in TensorFlow {tf.__version__}"
        return Recording(
            f"{name}, a weaker reference than the checkpoint's own graph ({why})", probes, runs
        )

    def _record_graph(self, graph: OwnGraph) -> Recording:
        name = f"the checkpoint's own graph in TensorFlow {tf.__version__}"
        probes, whole = self._batches(self._length)
        if graph.length is None:
            runs = [self._batch(batch, graph.run(self._inputs(batch))) for batch in whole]
        else:
            runs = self._run_as_one(graph, self._at_length(probes, graph.length))
        gaps = [f"{self._names[layer]}, which that graph lacks" for layer in graph.missing]
        if graph.length is not None and graph.length < self._length:
            gaps.append(f"the positions past that graph's {graph.length}")
        if gaps:
            forward, inputs = self._forward(), self._inputs(whole[-1])
            inputs["input_ids"] = graph.table_rows(self._words)[inputs["input_ids"]]
            runs.append(self._batch(whole[-1], forward.run(inputs, graph.missing)))
            name += f", and {forward.name} for {' and for '.join(gaps)}"
        return Recording(name, probes, runs)

    def _own_graph(self) -> OwnGraph:
        if self._request["meta"] is None:
            raise UnusableGraphError("none was saved")
        return OwnGraph(self._request["meta"], self._variables, self._family, list(self._names))

    def _forward(self) -> Forward:
        return Forward(self._variables, self._family, self._request["fallback"])

    def _batches(self, length: int) -> tuple[list[Probe], list[TokenBatch]]:
        if not self._tokenizer:
            return [], text_batches.random_batches(range(self._words), length, pad=0)
        # A model with a single token type has never seen a pair.
        texts = [text for text in self._request["texts"] if len(text) == 1 or self._types != 1]
        return probes_and_batches(self._tokenizer, texts, length)

    def _at_length(self, probes: list[Probe], length: int) -> list[TokenBatch]:
        if not self._tokenizer:
            return self._batches(length)[1]
        closed = self._tokenizer.separator is not None
        return text_batches.batches_of(probes, length, self._tokenizer.pad, closed=closed)

    def _run_as_one(self, graph: OwnGraph, batches: list[TokenBatch]) -> list[Batch]:
        """A fixed graph computes its whole shape on every run. The converted model need not."""
        stack = text_batches.stacked(batches, self._tokenizer.pad if self._tokenizer else 0)
        results = graph.run(self._inputs(stack))
        if self._family == "convbert":  # its convolutions read the padding
            return [self._batch(stack, results)]
        runs, first = [], 0
        for batch in batches:
            rows, width = batch.ids.shape
            own = {name: value[first : first + rows, :width] for name, value in results.items()}
            runs.append(self._batch(batch, own))
            first += rows
        return runs

    def _inputs(self, batch: TokenBatch) -> dict[str, Any]:
        inputs = {"input_ids": batch.ids, "attention_mask": batch.mask}
        if self._types:
            separator = self._tokenizer.separator if self._tokenizer else None
            inputs["token_type_ids"] = text_batches.token_types(batch, separator, self._types)
        shares = np.linspace(1, 0, WORD_POSITIONS)
        inputs["positions"] = np.outer(batch.mask.sum(axis=1) - 1, shares).round().astype(np.int64)
        return inputs

    def _batch(self, batch: TokenBatch, results: dict[str, Any]) -> Batch:
        """`results` have a table for each row. Give them the names and shapes of transformers."""
        inputs = self._inputs(batch)
        positions = inputs.pop("positions")
        outputs = {}
        for key, value in results.items():
            name = self._names.get(key, key)
            if key == heads.WORDS:
                outputs[name] = _at_positions(value, positions, batch.ids.shape)
            elif key == heads.TOKEN_TASK and self._request["head"] == "squad":
                outputs["start_logits"] = Output.of(value[..., 0])
                outputs["end_logits"] = Output.of(value[..., 1])
            elif key in (heads.REPLACED, *heads.SPAN_ENDS):
                outputs[name] = Output.of(value[..., 0])
            elif value.shape[:2] == batch.ids.shape:
                outputs[name] = Output.of(value, batch.mask)
            else:
                outputs[name] = Output.of(value.reshape(len(value), -1))
        return Batch(inputs, outputs, batch.probes)

    def _rows(self, table: str) -> int:
        return self._variables.shapes[self._variables.in_tower(table)][0]


def _at_positions(logits: Any, positions: Any, shape: tuple[int, int]) -> Output:
    rows = positions[:, : logits.shape[1]] + shape[1] * np.arange(shape[0])[:, None]
    return Output((*shape, logits.shape[-1]), rows.ravel(), logits.reshape(rows.size, -1))


if __name__ == "__main__":
    serve(Research)
