"""ESM in fair-esm, loaded by its own loader and fed by its own alphabet."""

from __future__ import annotations

import argparse
from typing import Any

import numpy as np
import torch

from hubport.reference.workers import devices, mapped, own_inputs, torch_loading
from hubport.reference.workers.kit import (
    Batch,
    Digest,
    File,
    Output,
    Probe,
    Recording,
    Request,
    TokenBatch,
    as_array,
    serve,
    text_batches,
)
from hubport.reference.workers.listing import Listing
from hubport.reference.workers.recording import CONTACTS
from hubport.reference.workers.vocabulary import USUAL_OPTIONS, Example, Vocabulary

PROTEINS = (
    "MQIFVKTLTGKTITLEVEPSDTIENVKAKIQDK",  # the start of ubiquitin
    "GIVEQCCTSICSLYQLENYCN",  # insulin's A chain
    "FVNQHLCGSHLVEALYLV<mask>GERGFFYTPKT",  # its B chain
    "<mask><mask>KWVTFISLLFLF<mask>",
    "K A <mask> I S\nQ",
    "MXBUZO.-ACD",
    "GW",
)
TRAINED_LENGTH = 1024
"""ESM-2 has no limit."""


class EsmRequest(Request):
    checkpoint: File
    regression: File | None
    has_head: bool
    has_tokenizer: bool


class Esm:
    def __init__(self, request: EsmRequest) -> None:
        import esm

        self._request, self._name = request, f"fair-esm {esm.__version__}"
        saved, path = torch_loading.load_restricted(request["checkpoint"]), request["regression"]
        regression = path and torch_loading.load_restricted(path)
        # The loader tells the versions apart by the file's name, which people change.
        version = "esm1" if saved.get("args") else "esm2"
        if version == "esm2":
            options = torch_loading.plain(saved["cfg"])["model"]
            saved["cfg"] = {"model": argparse.Namespace(**getattr(options, "__dict__", options))}
        self.model, self._alphabet = esm.pretrained.load_model_and_alphabet_core(
            version, saved, regression
        )
        mapped.compute_in(self.model, torch.float32).eval().requires_grad_(False)
        self._has_contacts = "contact_head.regression.weight" in saved["model"]
        self._positions = getattr(self.model, "embed_positions", None)
        self.words = [self._alphabet.get_idx(each) for each in self._alphabet.standard_toks]

    def round_weights(self, dtype: str) -> None:
        torch_loading.round_weights(self.model, dtype)

    def decode(self, ids: list[int]) -> str:
        return " ".join(map(self._alphabet.get_tok, ids))

    def record(self) -> Recording:
        alphabet, limit = self._alphabet, self._positions and self._positions.max_positions
        length = limit or TRAINED_LENGTH
        texts = [[protein] for protein in PROTEINS]
        probes = text_batches.probes_of(texts, self, self._encode, length)
        short, long = text_batches.batches_of(probes, length, alphabet.padding_idx)
        if not own_inputs.texts():
            rows = [probe.ids for probe in probes[: len(texts)]]
            short = text_batches.padded(rows, alphabet.padding_idx, [*range(len(texts))])
        # Contacts take memory by the square of the length, and a user's proteins may be long.
        has_contacts = self._has_contacts and not own_inputs.is_trial()
        tables = {"words": self.model.embed_tokens, "positions": self._positions}
        has_tokenizer = self._request["has_tokenizer"]
        return Recording(
            self._name,
            probes if has_tokenizer else [],
            [self._run(short, with_contacts=has_contacts), self._run(long, False)],
            embeddings={k: Digest.of(as_array(t.weight)) for k, t in tables.items() if t},
            vocabulary=self._vocabulary(limit) if has_tokenizer else None,
            config={
                "pad_token_id": alphabet.padding_idx,
                "mask_token_id": alphabet.mask_idx,
                "attention_probs_dropout_prob": self.model.layers[0].self_attn.dropout,
                "hidden_dropout_prob": 0.0,  # its layers have no other dropout
                "max_position_embeddings": length + alphabet.padding_idx + 1,
            },
        )

    def _encode(self, protein: str) -> Probe:
        _, _, [ids] = self._alphabet.get_batch_converter()([("", protein)])
        return Probe([protein], ids.tolist())

    def _vocabulary(self, limit: int | None) -> Vocabulary:
        alphabet, roles = self._alphabet, ("cls", "pad", "eos", "unk", "mask")
        return Vocabulary(
            {f"{role}_token": alphabet.get_idx(f"<{role}>") for role in roles},
            limit,
            entries=Listing.of(alphabet.all_toks),
            decodings=[Example(self.decode(self.words), self.words)],
            options=dict(USUAL_OPTIONS),
            inputs={"input_ids": True, "attention_mask": True},
        )

    def _run(self, batch: TokenBatch, with_contacts: bool) -> Batch:
        ids, layers = devices.tensor(batch.ids, self.model), range(len(self.model.layers) + 1)
        results: Any = self.model(ids, repr_layers=layers, return_contacts=with_contacts)
        states = results["representations"]
        outputs = {f"hidden_states.{n}": Output.of(states[n], batch.mask) for n in layers}
        if with_contacts:
            is_residue = np.arange(batch.ids.shape[1] - 2) < batch.mask.sum(1, keepdims=True) - 2
            outputs[CONTACTS] = Output.of(results["contacts"], is_residue)
        if self._request["has_head"]:
            outputs["logits"] = Output.of(results["logits"], batch.mask)
        return Batch(batch.inputs, outputs, batch.probes)


if __name__ == "__main__":
    serve(devices.on_device(Esm))
