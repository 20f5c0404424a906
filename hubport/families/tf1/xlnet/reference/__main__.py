"""Runs XLNet on texts that are framed and padded as run_classifier.py does it."""

from __future__ import annotations

from typing import Any, ClassVar

import numpy as np

from hubport.reference.workers import tf1
from hubport.reference.workers.digests import checksum
from hubport.reference.workers.kit import (
    Batch,
    Digest,
    Output,
    Probe,
    Recording,
    TokenBatch,
    disclosures,
    serve,
    text_batches,
)
from hubport.reference.workers.losses import IGNORED, Loss
from hubport.reference.workers.tensorflow.google_tokenizers import Tokenizer
from hubport.reference.workers.tf1 import heads, tf
from hubport.reference.workers.tf1.config import ACTIVATION, WIDTH, read_files
from hubport.reference.workers.tf1.graph import Graph, UnusableGraphError
from hubport.reference.workers.transformers.vocabulary import UNLIMITED
from hubport.reference.workers.wire import Tf1Request

from . import forward
from .graph import XlnetGraph, XlnetSearch
from .tokenizer import CLS, SEP, SPECIAL_IDS, XlnetPieces

LONG = 512
"""XLNet has no limit, and was pretrained on so many tokens."""
PREDICTIONS = 4
CLS_TYPE, PADDING_TYPE = 2, 4

LANDMARKS = tf1.Landmarks(
    tables={tf1.WORDS: forward.WORDS},
    layers=r"layer_\d+",
    layer_norm="ff/LayerNorm/beta",
    outputs={},
)


class XlnetConfig(tf1.Config):
    keys: ClassVar = {WIDTH: "d_model", ACTIVATION: "ff_activation"}
    for_training = ()

    def _load_tokenizer(self, files: Any, lower_case: bool) -> Tokenizer:
        return XlnetPieces(files["model"], lower_case=lower_case)

    def _special_ids(self, tokenizer: Tokenizer | None) -> dict[str, Any]:
        return dict(SPECIAL_IDS)


class Xlnet:
    def __init__(self, request: Tf1Request) -> None:
        self._request, self._head_scope = request, request["head_scope"]
        self._variables = variables = tf1.Variables(request)
        rows, width = variables.shapes[variables.in_tower(forward.WORDS)]
        self._words = int(rows)
        self._config = XlnetConfig.of(read_files(request["configs"]), width, variables)
        self._tokenizer = self._config.tokenizer(request)
        self._graph: XlnetGraph | None = None
        try:
            if request["meta"] is None:
                raise UnusableGraphError("none was saved")
            found = XlnetSearch(Graph(request["meta"]), variables, LANDMARKS)
            self._config.shown = found.settings()
            self._graph = XlnetGraph(found, variables, self._head_scope)
        except UnusableGraphError as why:
            self._why_no_graph = str(why)

    def round_weights(self, dtype: str) -> None:
        self._variables.edited.round_weights(dtype)

    def record(self) -> Recording:
        recording, variables = self._record_outputs(), self._variables
        tables = {tf1.WORDS: variables.in_tower(forward.WORDS)}
        if self._request["head"] == "permutation-lm":
            self._add_predictions(recording)
            recording.generation_config = dict(SPECIAL_IDS)
            if untied := forward.beside(variables, "lm_loss/weight"):
                tables["output embeddings"] = untied
        recording.embeddings = {name: Digest.of(variables.value(t)) for name, t in tables.items()}
        # The slowest sinusoids hardly change within a probe, so outputs miss some of these rows.
        kernels = (f"{layer}/rel_attn/r/kernel" for layer in variables.scopes(LANDMARKS.layers))
        recording.checksums = {k: checksum(variables.value(variables.in_tower(k))) for k in kernels}
        recording.config = self._config.unseen_in_outputs(self._tokenizer)
        if self._head_scope:
            use = self._graph.use_of_logits if self._graph else None
            recording.config["problem_type"] = heads.problem_type(use)
        if self._tokenizer:
            recording.vocabulary = self._tokenizer.vocabulary(UNLIMITED)
        variables.edited.disclose(self._graph.variables if self._graph else ())
        return recording

    def _record_outputs(self) -> Recording:
        framework = f"in TensorFlow {tf.__version__}"
        try:
            if self._graph:
                probes, batches = self._run(self._graph, self._graph.length)
                return Recording(f"the checkpoint's own graph {framework}", probes, batches)
        except UnusableGraphError as why:
            self._graph, self._why_no_graph = None, str(why)
        if keys := ", ".join(map(self._config.key, self._config.shown)):
            disclosures.assume(f"what was read from a graph that could not be run: {keys}")
        weaker = f"a weaker reference than the checkpoint's own graph ({self._why_no_graph})"
        return Recording(f"{forward.NAME} {framework}, {weaker}", *self._run(self._forward(), None))

    def _forward(self) -> forward.Forward:
        return forward.Forward(self._variables, self._config, self._head_scope)

    def _run(self, model: Any, fixed_length: int | None) -> tuple[list[Probe], list[Batch]]:
        length, probes = fixed_length or LONG, []
        if tokenizer := self._tokenizer:
            texts = self._request["texts"]
            probes = text_batches.probes_of(texts, tokenizer, tokenizer.encode, length)
            batches = text_batches.batches_of(probes, length, 0, closed=2)
        else:
            batches = text_batches.random_batches(range(self._words), length, 0)
        return probes, [self._batch(model, batch, fixed_length) for batch in batches]

    def _batch(self, model: Any, batch: TokenBatch, fixed_length: int | None) -> Batch:
        inputs = _padded_left(batch, fixed_length or batch.ids.shape[1])
        results, kept, probes = model.run(inputs), slice(-batch.ids.shape[1], None), batch.probes
        if disclosures.peek("summary_type", "last") != "last" and not batch.mask.all():
            kept, probes = slice(None), []  # the head reads padding, which no tokenizer makes alike
        inputs = {name: array[:, kept] for name, array in inputs.items()}
        mask = inputs["attention_mask"]
        outputs = {
            name: Output.of(value) if name == "logits" else Output.of(value[:, kept], mask)
            for name, value in results.items()
        }
        return Batch(inputs, outputs, probes)

    def _add_predictions(self, recording: Recording) -> None:
        """Predict a few tokens of each short text, in a random order, as pretraining does."""
        short = recording.batches[0]
        ids, mask = short.inputs["input_ids"], short.inputs["attention_mask"]
        random, turns = np.random.RandomState(0), np.zeros_like(ids)
        for row, is_text in enumerate(mask):
            # The last token stays in sight, or the first target might see nothing at all.
            targets = random.permutation(np.flatnonzero(is_text)[:-1])[:PREDICTIONS]
            turns[row, targets] = 1 + np.arange(len(targets))
        is_hidden = (turns[:, None, :] > 0) & (turns[:, :, None] <= turns[:, None, :])
        points_at = turns[:, None, :] == 1 + np.arange(PREDICTIONS)[:, None]
        inputs = {
            **short.inputs,
            "perm_mask": is_hidden.astype(np.float32),
            "target_mapping": points_at.astype(np.float32),
        }
        logits, is_used = self._forward().run(inputs)["logits"], points_at.any(axis=-1)
        labels = np.where(is_used, (points_at * ids[:, None]).sum(axis=-1), IGNORED)
        number = len(recording.batches)
        recording.batches.append(
            Batch(inputs, {"logits": Output.of(logits, is_used)}, short.probes)
        )
        recording.losses = [Loss.teacher_forced(number, range(len(ids)), logits, labels)]


def _padded_left(batch: TokenBatch, width: int) -> dict[str, Any]:
    mask = np.arange(width) >= width - batch.mask.sum(axis=1, keepdims=True)
    ids = np.zeros(mask.shape, np.int64)
    ids[mask] = batch.ids[batch.mask == 1]
    if batch.probes:
        closes = ids == SEP
        types = np.where(ids == CLS, CLS_TYPE, np.cumsum(closes, axis=1) - closes)
    else:
        types = np.arange(width) % PADDING_TYPE
    return {
        "input_ids": ids,
        "attention_mask": mask.astype(np.int64),
        "token_type_ids": np.where(mask, types, PADDING_TYPE),
    }


if __name__ == "__main__":
    serve(Xlnet)
