"""RWKV-4 in its author's package. This runs in a process of its own, without the converter."""

from __future__ import annotations

import json
from typing import Any
from unittest import mock

import numpy as np
import torch
from rwkv.model import RWKV
from rwkv.utils import PIPELINE

from hubport.reference.workers import torch_loading
from hubport.reference.workers.kit import (
    Batch,
    Digest,
    Output,
    Probe,
    Recording,
    disclosures,
    serve,
    text_batches,
)
from hubport.reference.workers.listing import Listing
from hubport.reference.workers.searches import Search
from hubport.reference.workers.vocabulary import USUAL_OPTIONS, AddedToken, Example, Vocabulary

END_OF_TEXT = 0
LENGTH, LOGIT_ROWS, NEW_TOKENS = 128, 64, 12


class Rwkv:
    def __init__(self, request: dict[str, Any]) -> None:
        self.texts = [[text] for text in request["texts"]]
        self.pipeline = request["tokenizer"] and PIPELINE(None, request["tokenizer"])
        self.weights = torch_loading.load_restricted(request["checkpoint"])
        self.words = list(range(END_OF_TEXT + 1, len(self.weights["emb.weight"])))
        self.round_weights("float32")

    def round_weights(self, dtype: str) -> None:
        # The package would normalise the embeddings in the stored dtype, which is bfloat16.
        disclosures.patch("the weights are widened to float32 before the package loads them")
        self.weights = {k: v.to(getattr(torch, dtype)).float() for k, v in self.weights.items()}
        with mock.patch.object(torch, "load", return_value=dict(self.weights)):
            self.model = RWKV("model.pth", "cpu fp32", verbose=False)

    def record(self) -> Recording:
        probes, batches = [], text_batches.random_batches(self.words, LENGTH, END_OF_TEXT)
        if self.pipeline:
            probes = text_batches.probes_of(self.texts, self, self._encode, LENGTH)
            batches = text_batches.batches_of(probes, LENGTH, END_OF_TEXT, closed=0)
        return Recording(
            "rwkv 0.8.32",
            probes,
            [self._run(batch) for batch in batches],
            embeddings={"words": Digest.of(self.weights["emb.weight"].numpy())},
            vocabulary=self._vocabulary(probes) if self.pipeline else None,
            searches=[self._greedy_search(probes, batches[0].probes)] if self.pipeline else [],
            config={
                "bos_token_id": END_OF_TEXT,
                "eos_token_id": END_OF_TEXT,
                "rescale_every": self.model.RESCALE_LAYER,
                "context_length": disclosures.hint("context_length"),
            },
        )

    def decode(self, ids: list[int]) -> str:
        return self.pipeline.decode(ids)

    def _encode(self, text: str) -> Probe:
        return Probe([text], self.pipeline.encode(text))

    def _run(self, batch: text_batches.TokenBatch) -> Batch:
        """The original takes one text at a time, without padding."""
        sample, logits = text_batches.sample_of(batch.mask, LOGIT_ROWS), []
        for ids, length, wanted in zip(batch.ids, batch.mask.sum(axis=1), sample, strict=True):
            scores, _ = self.model.forward(ids[:length].tolist(), None, full_output=True)
            logits.append(scores.reshape(length, -1).numpy()[wanted[:length]])
        output = Output.sampled(np.concatenate(logits), sample, batch.mask)
        return Batch(batch.inputs, {"logits": output}, batch.probes)

    def _greedy_search(self, probes: list[Probe], prompts: list[int]) -> Search:
        def continuation(ids: list[int]) -> list[int]:
            new, state = [], None
            while len(new) < NEW_TOKENS and END_OF_TEXT not in new:
                scores, state = self.model.forward(new[-1:] or ids, state)
                new.append(int(scores.argmax()))
            return new

        ids = [continuation(probes[n].ids) for n in prompts]
        return Search("greedy search", {"max_new_tokens": NEW_TOKENS}, ids, prompts)

    def _vocabulary(self, probes: list[Probe]) -> Vocabulary:
        tokenizer = self.pipeline.tokenizer
        stored = json.loads(tokenizer.to_str())
        added = []
        for token in stored["added_tokens"]:
            # Between spaces, inside a word, and before a mark that NFC would join to its `>`.
            text = "a\n{0}\nb{0}c {0}\u0338".format(token["content"])
            example = Example(text, self.pipeline.encode(text))
            added.append(AddedToken(token["id"], token["special"], example))
        return Vocabulary(
            special=dict.fromkeys(("bos_token", "eos_token", "pad_token"), END_OF_TEXT),
            entries=Listing.of([tokenizer.id_to_token(n) for n in (END_OF_TEXT, *self.words)]),
            merges=Listing.of([tuple(merge) for merge in stored["model"]["merges"]]),
            added=added,
            decodings=[Example(self.decode(each.ids), each.ids) for each in probes[:20]],
            options=USUAL_OPTIONS,
            inputs={"input_ids": True, "attention_mask": True},
        )


if __name__ == "__main__":
    serve(Rwkv)
