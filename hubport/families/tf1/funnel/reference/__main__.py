"""Runs the Funnel Transformer and its heads. The releases hold no graph of the model."""

from __future__ import annotations

from typing import Any, ClassVar

import numpy as np

from hubport.reference.workers import disclosures
from hubport.reference.workers.kit import Batch, Digest, Output, Recording, TokenBatch, serve
from hubport.reference.workers.tensorflow.google_tokenizers import WordPiece
from hubport.reference.workers.tensorflow.text_inputs import POSITIONS, TYPES, WORDS, TextInputs
from hubport.reference.workers.tf1 import Variables
from hubport.reference.workers.tf1.config import read_files
from hubport.reference.workers.wire import Tf1Request

from .model import CLS_SEGMENT, EPSILON, TABLE, Forward, gelu, layers_of

LENGTH = 512
FOR_TOKENS = ("discriminator", "squad")
DROPOUTS = {
    "hidden_dropout": "dropout",
    "attention_dropout": "dropatt",
    "activation_dropout": "dropact",
}


class FunnelPieces(WordPiece):
    names: ClassVar = {f"{n}_token": f"<{n}>" for n in ("pad", "unk", "cls", "sep", "mask")}


class Funnel:
    def __init__(self, request: Tf1Request) -> None:
        self._request, self._variables = request, Variables({**request, "head_scope": None})
        files = read_files(request["configs"]).values()
        own = next((file for file in files if "block_size" in file), None)
        self._options = own or disclosures.hint("net_config")
        self._forward = Forward(self._variables, self._options, disclosures.hint("truncate_seq"))
        described: Any = request["tokenizer"] or disclosures.hint("tokenizer")
        tokenizer = None
        if described:
            tokenizer = FunnelPieces(described["vocab"], lower_case=_lower_cases(files))
        rows = {WORDS: len(self._forward.get(TABLE)), POSITIONS: LENGTH, TYPES: 2}
        self._text = TextInputs(tokenizer, request["texts"], rows)

    def round_weights(self, dtype: str) -> None:
        self._variables.edited.round_weights(dtype)

    def record(self) -> Recording:
        probes, tokenizer = self._text.probes(LENGTH), self._text.tokenizer
        batches = [self._run(batch) for batch in self._text.batches(probes, LENGTH)]
        recording = Recording("a forward pass that is reimplemented in NumPy", probes, batches)
        recording.embeddings = {WORDS: Digest.of(self._forward.get(TABLE))}
        stated = {key: self._options[own] for key, own in DROPOUTS.items() if own in self._options}
        recording.config = {**stated, "layer_norm_eps": EPSILON}
        decoder = layers_of(str(self._options.get("decoder_size", 0)), first=0)
        recording.config["num_decoder_layers"] = len(decoder)
        if tokenizer:
            recording.vocabulary = tokenizer.vocabulary(LENGTH)
        if self._request["head"] == "linear":
            is_score = batches[0].outputs["logits"].shape[-1] == 1
            recording.config["problem_type"] = "regression" if is_score else None
            labels = recording.config["id2label"] = disclosures.hint("id2label")
            recording.config["label2id"] = {name: int(index) for index, name in labels.items()}
        self._variables.edited.disclose(())
        return recording

    def _run(self, batch: TokenBatch) -> Batch:
        inputs, head = self._text.arrays(batch), self._request["head"]
        inputs["token_type_ids"][:, 0] = CLS_SEGMENT
        decodes = head in FOR_TOKENS or (head == "none" and self._variables.scopes("decoder"))
        states = self._forward.states(batch, inputs["token_type_ids"], decodes=bool(decodes))
        outputs = {f"hidden_states.{n}": Output.of(*state) for n, state in enumerate(states)}
        outputs.update({name: Output.of(x) for name, x in self._head(states[-1][0]).items()})
        if head != "choice":
            return Batch(inputs, outputs, batch.probes)
        return Batch({name: rows[None] for name, rows in inputs.items()}, outputs)

    def _head(self, x: Any) -> dict[str, Any]:
        head, get, dense = self._request["head"], self._forward.get, self._forward.dense
        if head == "none":
            return {}
        if head == "squad":
            return {n: dense(f"{n}/dense", x)[..., 0] for n in ("start_logits", "end_logits")}
        if head == "discriminator":
            disclosures.patch("the discriminator's logits are negated, so that they mean replaced")
            hidden = gelu(dense("binary_proj/dense", x))
            return {"logits": -(hidden @ get("binary_loss/weight") + get("binary_loss/bias"))}
        summary = np.tanh(dense("sequnece_summary/summary", x[:, 0]))
        logits = dense(str(self._request["head_scope"]), summary)
        return {"logits": logits.T if head == "choice" else logits}


def _lower_cases(files: Any) -> bool:
    stated = (file["do_lower_case"] for file in files if "do_lower_case" in file)
    return bool(disclosures.hint("do_lower_case", next(stated, None)))


if __name__ == "__main__":
    serve(Funnel)
