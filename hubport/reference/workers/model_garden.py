"""BERT as TF Hub and the Model Garden save it, with Google's own tokenizer."""

from __future__ import annotations

from typing import Any

import numpy as np

from . import google_tokenizers, text_batches
from .model_garden_forward import ForwardPass
from .model_garden_saved import SavedBert
from .recording import Batch, Output, Probe, Recording
from .serve import Request, serve

LOGIT_POSITIONS = 16


class Bert:
    def __init__(self, request: Request) -> None:
        self.request = request
        self.model: Any = (SavedBert if request["saved_model"] else ForwardPass)(request)

    def round_weights(self, dtype: str) -> None:
        self.model.round_weights(dtype)

    def record(self) -> Recording:
        request, separator = self.request, None
        length = self.model.fixed_length or request["max_length"]
        probes: list[Probe] = []
        if request["tokenizer"] is None:
            batches = text_batches.random_batches(range(request["vocab_size"]), length, 0)
            pad = 0
        else:
            tokenizer = google_tokenizers.load_tokenizer(request["tokenizer"])
            probes, batches = google_tokenizers.probes_and_batches(
                tokenizer, request["texts"], length
            )
            pad, separator = tokenizer.pad, tokenizer.separator
        if self.model.fixed_length:
            batches = [_widened(batch, length, pad) for batch in batches]
        return Recording(self.model.name, probes, [self._run(b, separator) for b in batches])

    def _run(self, batch: text_batches.TokenBatch, separator: int | None) -> Batch:
        types = text_batches.token_types(batch, separator, self.request["types"])
        inputs = {"input_ids": batch.ids, "attention_mask": batch.mask, "token_type_ids": types}
        results = self.model(batch.ids, batch.mask, types)
        outputs = {name: _kept(name, each.numpy(), batch.mask) for name, each in results.items()}
        return Batch(inputs, outputs, batch.probes)


def _widened(batch: text_batches.TokenBatch, length: int, pad: int) -> text_batches.TokenBatch:
    margin = ((0, 0), (0, length - batch.ids.shape[1]))
    ids = np.pad(batch.ids, margin, constant_values=pad)
    return text_batches.TokenBatch(ids, np.pad(batch.mask, margin), batch.probes)


def _kept(name: str, values: Any, mask: Any) -> Output:
    if values.ndim != 3:
        return Output.of(values)
    where = text_batches.sample_of(mask, LOGIT_POSITIONS) if name == "logits" else mask
    return Output.of(values, where)


if __name__ == "__main__":
    serve(Bert)
