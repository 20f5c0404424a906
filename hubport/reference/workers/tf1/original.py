"""Runs a model as its authors' TF1 code saved it, given the landmarks of its family.

The checkpoint's own graph runs where it can. A forward pass by variable names covers the rest,
and the recording says which did what.
"""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from .. import disclosures, text_batches
from ..digests import Digest
from ..recording import Batch, Output, Probe, Recording
from ..searches import Search
from ..serve import RefusedError, serve
from ..tensorflow.text_inputs import POSITIONS, WORDS, TextInputs
from ..text_batches import TokenBatch
from ..wire import Tf1Request
from . import heads
from .config import read_files
from .forward import Forward
from .graph import PRODUCTS, Graph, UnusableGraphError
from .graph_search import GraphSearch
from .landmarks import Landmarks
from .own_graph import OwnGraph
from .variables import Variables, tf

WORD_POSITIONS = 12
"""At how many positions of each row the logits over the vocabulary are recorded."""
LONGEST_PADDED = 256
"""A decoder's graph that is fixed to more tokens runs the long text only. Each short one would cost
as much, and the long one's first positions show the same, as they see nothing of the rest."""
PROMPTS, LONGEST_PROMPT, NEW_TOKENS = 4, 12, 10


class Tf1Original:
    def __init__(self, landmarks: Landmarks, request: Tf1Request) -> None:
        self._request = request
        self._landmarks = landmarks
        self._variables = variables = Variables(request)
        self._names = dict(landmarks.outputs[request["head"]])
        if not variables.has("pooler/dense/kernel"):
            self._names.pop(heads.POOLER, None)
        self._tables = {name: variables.in_tower(t) for name, t in landmarks.tables.items()}
        rows = {name: variables.shapes[table][0] for name, table in self._tables.items()}
        (width,) = variables.shapes[variables.in_tower(landmarks.layer_norms(variables)[0])]
        self._config = landmarks.config.of(read_files(request["configs"]), width, variables)
        if POSITIONS not in rows:
            rows[POSITIONS] = self._config.max_length()
        self._graph = self._open_graph()
        self._text = TextInputs(self._config.tokenizer(request), request["texts"], rows)

    def round_weights(self, dtype: str) -> None:
        self._variables.edited.round_weights(dtype)

    def record(self) -> Recording:
        recording = self._record_outputs()
        recording.embeddings = self._digests()
        recording.config = self._config.unseen_in_outputs(self._text.tokenizer)
        if self._text.tokenizer:
            recording.vocabulary = self._text.tokenizer.vocabulary(self._text.max_length)
        if heads.LINEAR in self._names and heads.classifies_texts(recording.batches):
            recording.config["problem_type"] = heads.problem_type(self._use_of_logits)
        if self._request["head"] == "causal-lm":
            _add_generation(recording, self._forward(), self._text.max_length, self._text.words)
        self._variables.edited.disclose(self._graph.variables if self._graph else ())
        return recording

    def _open_graph(self) -> OwnGraph | None:
        """A graph that cannot run may still show the settings, and the word table's row order."""
        self._found: GraphSearch | None = None
        try:
            if self._request["meta"] is None:
                raise UnusableGraphError("none was saved")
            graph = Graph(self._request["meta"])
            self._config.exported_casing = graph.lower_cases
            self._found = self._search(graph)
            self._config.shown = self._found.settings()
            return OwnGraph(self._found, self._variables, self._landmarks, list(self._names))
        except UnusableGraphError as why:
            self._why_no_graph = str(why)
            return None

    def _search(self, graph: Graph) -> GraphSearch:
        """Wrong names must not put the graph out of use, and then pass by a forward pass."""
        try:
            return GraphSearch(graph, self._variables, self._landmarks)
        except UnusableGraphError as why:
            renamed = self._variables.edited.renamed_into(self._variables.tower)
            holds_them = any(part.variable in renamed for part in graph.parts.values())
            if holds_them and any(node.op in PRODUCTS for node in graph.nodes):
                raise RefusedError(
                    f"the checkpoint does not bear out the new names: by them, {why} "
                    "(correct them, or remove the graph's file to convert with them unproved)"
                ) from why
            raise

    @property
    def _use_of_logits(self) -> str | None:
        return self._graph.use_of_logits if self._graph else None

    def _record_outputs(self) -> Recording:
        probes = self._text.probes(self._text.max_length)
        batches = self._text.batches(probes, self._text.max_length)
        try:
            if self._graph:
                return self._record_graph(self._graph, probes, batches)
        except UnusableGraphError as why:
            self._graph, self._why_no_graph = None, str(why)
        return self._record_forward(probes, batches)

    def _record_forward(self, probes: list[Probe], batches: list[TokenBatch]) -> Recording:
        if keys := ", ".join(map(self._config.key, self._config.shown)):
            disclosures.assume(f"what was read from a graph that could not be run: {keys}")
        forward, layers = self._forward(), list(self._names)
        runs = [self._batch(batch, forward.run(self._inputs(batch), layers)) for batch in batches]
        name = f"{forward.name} in TensorFlow {tf.__version__}"
        weaker = f"a weaker reference than the checkpoint's own graph ({self._why_no_graph})"
        return Recording(f"{name}, {weaker}", probes, runs)

    def _record_graph(
        self, graph: OwnGraph, probes: list[Probe], whole: list[TokenBatch]
    ) -> Recording:
        name = f"the checkpoint's own graph in TensorFlow {tf.__version__}"
        if graph.length is None:
            runs = [self._batch(batch, graph.run(self._inputs(batch))) for batch in whole]
        elif graph.length > LONGEST_PADDED and self._landmarks.final_norm:
            short, long = self._text.batches(probes, graph.length)
            results = self._forward().run(self._inputs(short), list(self._names))
            runs = [self._batch(short, results), *self._run_as_one(graph, [long])]
            name += f" for a text of {graph.length} tokens, {self._forward().name} for short ones"
        else:
            runs = self._run_as_one(graph, self._text.batches(probes, graph.length))
        gaps = [f"{self._names[layer]}, which that graph lacks" for layer in graph.missing]
        if graph.length is not None and graph.length < self._text.max_length:
            gaps.append(f"the positions past that graph's {graph.length}")
        if gaps:
            forward, inputs = self._forward(), self._inputs(whole[-1])
            runs.append(self._batch(whole[-1], forward.run(inputs, graph.missing)))
            name += f", and {forward.name} for {' and for '.join(gaps)}"
        return Recording(name, probes, runs)

    def _forward(self) -> Forward:
        return self._landmarks.forward(
            self._variables, self._landmarks, self._config, self._word_rows()
        )

    def _word_rows(self) -> Any:
        """For each id, the row of the stored table that it looks up."""
        parts = self._found.dealt_among if self._found else disclosures.hint("dealt_among", 1)
        return np.argsort(np.argsort(np.arange(self._text.words) % parts, kind="stable"))

    def _digests(self) -> dict[str, Digest]:
        tables = {name: self._variables.value(stored) for name, stored in self._tables.items()}
        if widening := self._landmarks.word_widening:
            factor = self._variables.value(self._variables.in_tower(widening))
            tables[WORDS] = (tables[WORDS].astype(float) @ factor).astype("float32")
        if np.any((rows := self._word_rows()) != np.arange(self._text.words)):
            if heads.WORDS in self._names:  # it multiplies by the table as that is stored
                tables["output embeddings"] = tables[WORDS]
            tables[WORDS] = tables[WORDS][rows]
        return {name: Digest.of(table) for name, table in tables.items()}

    def _run_as_one(self, graph: OwnGraph, batches: list[TokenBatch]) -> list[Batch]:
        """A fixed graph computes its whole shape on every run. The converted model need not."""
        stack = text_batches.stacked(batches, self._text.pad, graph.length)
        results = graph.run(self._inputs(stack))
        if self._landmarks.reads_padding:  # so the converted model needs the same padding
            return [self._batch(stack, results)]
        runs, first = [], 0
        for batch in batches:
            rows, width = batch.ids.shape
            own = {name: value[first : first + rows, :width] for name, value in results.items()}
            runs.append(self._batch(batch, own))
            first += rows
        return runs

    def _inputs(self, batch: TokenBatch) -> dict[str, Any]:
        inputs = self._text.arrays(batch)
        slots = self._graph and self._graph.slots
        shares = np.linspace(1, 0, min(slots or WORD_POSITIONS, WORD_POSITIONS))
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
            elif key == heads.SQUAD or (key == heads.LINEAR and self._is_spans(value, batch)):
                outputs["start_logits"] = Output.of(value[..., 0])
                outputs["end_logits"] = Output.of(value[..., 1])
            elif key in (heads.REPLACED, *heads.SPAN_ENDS):
                outputs[name] = Output.of(value[..., 0])
            elif value.shape[:2] == batch.ids.shape:
                outputs[name] = Output.of(value, batch.mask)
            else:
                outputs[name] = Output.of(value.reshape(len(value), -1))
        return Batch(inputs, outputs, batch.probes)

    def _is_spans(self, logits: Any, batch: TokenBatch) -> bool:
        return logits.shape == (*batch.ids.shape, 2) and heads.finds_spans(self._use_of_logits)


def _at_positions(logits: Any, positions: Any, shape: tuple[int, int]) -> Output:
    """A short text has fewer positions than were asked for, and each counts once."""
    asked = positions + shape[1] * np.arange(shape[0])[:, None]
    rows, first = np.unique(asked, return_index=True)
    return Output((*shape, logits.shape[-1]), rows, logits.reshape(asked.size, -1)[first])


def _add_generation(recording: Recording, forward: Forward, context: int, words: int) -> None:
    """Continue some probes greedily. GPT-2 stores no settings for that but its special token."""
    tokens = {key: value for key, value in recording.config.items() if key.endswith("_token_id")}
    recording.generation_config = tokens
    steps = min(NEW_TOKENS, context // 2)
    longest = min(LONGEST_PROMPT, context - steps)
    search = Search("greedy search", {}, [], cut=steps, barred=[])
    if recording.probes:
        short = _short_texts(recording.probes, longest)
        search.probes = text_batches.prompts_among(recording.probes, short, context - steps)
        prompts = [recording.probes[number].ids for number in search.probes]
    else:
        ids = np.random.RandomState(0).randint(words, size=(PROMPTS, longest))
        search.batch, prompts = len(recording.batches), ids.tolist()
        recording.batches.append(Batch({"input_ids": ids, "attention_mask": np.ones_like(ids)}, {}))
    if prompts:
        search.ids = _continued(forward, prompts, steps, tokens["eos_token_id"])
        recording.searches = [search]


def _short_texts(probes: list[Probe], longest: int) -> list[int]:
    short = [n for n, p in enumerate(probes) if len(p.text) == 1 and 0 < len(p.ids) <= longest]
    return [short[n] for n in text_batches.spread(len(short), PROMPTS)]


def _continued(forward: Forward, prompts: list[list[int]], steps: int, end: Any) -> list[list[int]]:
    """The new tokens of each prompt, up to the `end` of its text.

    The forward pass computes them, because a saved graph is fixed to the whole context and would
    take seconds for each token. A causal model does not see the padding on the right.
    """
    disclosures.patch("generation is a greedy loop around the reimplemented forward pass")
    starts, rows = np.array([len(prompt) for prompt in prompts]), np.arange(len(prompts))
    ids = np.zeros((len(prompts), starts.max() + steps), np.int64)
    for row, prompt in enumerate(prompts):
        ids[row, : len(prompt)] = prompt
    for step in range(steps):
        last = starts + step - 1
        inputs = {"input_ids": ids[:, : last.max() + 1], "positions": last[:, None]}
        ids[rows, last + 1] = forward.run(inputs, [heads.WORDS])[heads.WORDS][:, 0].argmax(axis=-1)
    new = [row[start : start + steps].tolist() for row, start in zip(ids, starts)]
    return [each[: each.index(end) + 1] if end in each else each for each in new]


def serve_graph(landmarks: Landmarks) -> None:
    """Run the checkpoint of the request by these landmarks, and save the recording."""
    serve(partial(Tf1Original, landmarks))
