"""BERT as TF Hub and the Model Garden save it, with Google's own tokenizer."""

from __future__ import annotations

from typing import Any

import numpy as np

from hubport.reference.workers import disclosures, text_batches
from hubport.reference.workers.kit import Batch, Digest, Output, Recording, TokenBatch, serve
from hubport.reference.workers.tensorflow import text_inputs
from hubport.reference.workers.tensorflow.saved_models import layer_norm_epsilons
from hubport.reference.workers.tf1.config import CASING, EPSILON, HEADS, Config, read_files
from hubport.reference.workers.tf1.heads import classifies_texts, finds_spans

from . import ModelGardenRequest
from .forward import ForwardPass
from .saved import SavedBert
from .variables import POSITIONS, TYPES, WORDS, Variables

LOGIT_POSITIONS = 48
"""At how many positions of a batch the logits over the vocabulary are recorded."""

_TABLES = {text_inputs.WORDS: WORDS, text_inputs.POSITIONS: POSITIONS, text_inputs.TYPES: TYPES}


class Bert:
    def __init__(self, request: ModelGardenRequest) -> None:
        self._head = request["head"]
        self._variables = variables = Variables(request["prefix"])
        rows = {name: variables.weight(table).shape[0] for name, table in _TABLES.items()}
        width, *per_head = variables.weight("layer_0/self_attention/query/kernel").shape
        files = [{CASING: variables.flag(CASING)}, *read_files(request["configs"]).values()]
        self._config = Config(files, width)
        if len(per_head) == 2:
            self._config.shown[HEADS] = per_head[0]
        self._text = text_inputs.TextInputs(self._config.tokenizer(request), request["texts"], rows)
        self._model: SavedBert | ForwardPass
        if folder := request["saved_model"]:
            self._model = SavedBert(folder, self._head)
            if len(epsilons := layer_norm_epsilons(folder)) == 1:
                self._config.shown[EPSILON] = epsilons.pop()
        else:
            self._model = ForwardPass(variables, self._config, self._head)

    def round_weights(self, dtype: str) -> None:
        self._variables.round_to = dtype
        if isinstance(self._model, SavedBert):
            self._model.round_weights(dtype)

    def record(self) -> Recording:
        length = self._model.fixed_length or self._text.max_length
        probes = self._text.probes(length)
        batches = self._text.batches(probes, length)
        recording = Recording(self._model.name, probes, [self._run(batch) for batch in batches])
        recording.embeddings = {
            name: Digest.of(self._variables.weight(table).numpy())
            for name, table in _TABLES.items()
        }
        recording.config = self._config.unseen_in_outputs(self._text.tokenizer)
        if self._text.tokenizer:
            recording.vocabulary = self._text.tokenizer.vocabulary(self._text.max_length)
        if classifies_texts(recording.batches):  # a TF2 checkpoint does not keep its loss
            recording.config["problem_type"] = disclosures.hint("problem_type")
        return recording

    def _run(self, batch: TokenBatch) -> Batch:
        if length := self._model.fixed_length:
            batch = _widened(batch, length, self._text.pad)
        inputs = self._text.arrays(batch)
        results = self._model(batch.ids, batch.mask, inputs["token_type_ids"])
        is_pair = "logits" in results and results["logits"].shape == (*batch.ids.shape, 2)
        if is_pair and finds_spans(use=None):
            both = results.pop("logits")
            results.update(start_logits=both[..., 0], end_logits=both[..., 1])
        outputs = {
            name: self._kept(name, each.numpy(), batch.mask) for name, each in results.items()
        }
        return Batch(inputs, outputs, batch.probes)

    def _kept(self, name: str, values: Any, mask: Any) -> Output:
        if values.ndim != 3:
            return Output.of(values)
        is_wide = name == "logits" and self._head == "masked-lm"
        return Output.of(values, text_batches.sample_of(mask, LOGIT_POSITIONS) if is_wide else mask)


def _widened(batch: TokenBatch, length: int, pad: int) -> TokenBatch:
    margin = ((0, 0), (0, length - batch.ids.shape[1]))
    ids = np.pad(batch.ids, margin, constant_values=pad)
    return TokenBatch(ids, np.pad(batch.mask, margin), batch.probes)


if __name__ == "__main__":
    serve(Bert)
