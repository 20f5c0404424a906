"""BERT as TF Hub and the Model Garden save it, with Google's own tokenizer."""

from __future__ import annotations

from typing import Any

import numpy as np

from .. import disclosures, text_batches
from ..digests import Digest
from ..recording import Batch, Output, Probe, Recording
from ..serve import serve
from ..tensorflow import google_tokenizers
from ..tensorflow.saved_models import layer_norm_epsilons
from ..tf1.config import CASING, EPSILON, HEADS, Config, read_files
from ..tf1.heads import classifies_texts, finds_spans
from ..wire import ModelGardenRequest
from .forward import ForwardPass
from .saved import SavedBert
from .variables import POSITIONS, TYPES, WORDS, Variables

LOGIT_POSITIONS = 48
"""In each batch, for logits over the vocabulary."""

_TABLES = {
    "word embeddings": WORDS,
    "position embeddings": POSITIONS,
    "token type embeddings": TYPES,
}


class Bert:
    def __init__(self, request: ModelGardenRequest) -> None:
        self._head, self._texts = request["head"], request["texts"]
        self._variables = variables = Variables(request["prefix"])
        self._words, self._length, self._types = (
            variables.weight(table).shape[0] for table in (WORDS, POSITIONS, TYPES)
        )
        width, *per_head = variables.weight("layer_0/self_attention/query/kernel").shape
        files = [{CASING: variables.flag(CASING)}, *read_files(request["configs"]).values()]
        self._config = Config(files, "bert", width)
        if len(per_head) == 2:
            self._config.shown[HEADS] = per_head[0]
        self._tokenizer = self._config.tokenizer(request)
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
        probes, batches = self._batches()
        recording = Recording(self._model.name, probes, [self._run(batch) for batch in batches])
        recording.embeddings = {
            name: Digest.of(self._variables.weight(table).numpy())
            for name, table in _TABLES.items()
        }
        recording.config = self._config.unseen_in_outputs(self._tokenizer)
        if self._tokenizer:
            recording.vocabulary = self._tokenizer.vocabulary(self._length)
        if classifies_texts(recording.batches):  # a TF2 checkpoint does not keep its loss
            recording.config["problem_type"] = disclosures.hint("problem_type")
        return recording

    def _batches(self) -> tuple[list[Probe], list[text_batches.TokenBatch]]:
        length = self._model.fixed_length or self._length
        probes: list[Probe] = []
        if self._tokenizer:
            # A model with a single token type has never seen a pair.
            texts = [text for text in self._texts if len(text) == 1 or self._types != 1]
            probes, batches = google_tokenizers.probes_and_batches(self._tokenizer, texts, length)
        else:
            batches = text_batches.random_batches(range(self._words), length, 0)
        if self._model.fixed_length:
            pad = self._tokenizer.pad if self._tokenizer else 0
            batches = [_widened(batch, length, pad) for batch in batches]
        return probes, batches

    def _run(self, batch: text_batches.TokenBatch) -> Batch:
        separator = self._tokenizer.separator if self._tokenizer else None
        types = text_batches.token_types(batch, separator, self._types)
        inputs = {"input_ids": batch.ids, "attention_mask": batch.mask, "token_type_ids": types}
        results = self._model(batch.ids, batch.mask, types)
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


def _widened(batch: text_batches.TokenBatch, length: int, pad: int) -> text_batches.TokenBatch:
    margin = ((0, 0), (0, length - batch.ids.shape[1]))
    ids = np.pad(batch.ids, margin, constant_values=pad)
    return text_batches.TokenBatch(ids, np.pad(batch.mask, margin), batch.probes)


if __name__ == "__main__":
    serve(Bert)
