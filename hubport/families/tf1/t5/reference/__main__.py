"""Runs the original: teacher-forced through every layer, and then its own greedy search."""

from __future__ import annotations

from typing import Any

import numpy as np

from hubport.reference.workers import kit
from hubport.reference.workers.digests import checksum
from hubport.reference.workers.kit import Batch, Digest, Output, disclosures, text_batches
from hubport.reference.workers.losses import IGNORED, Loss, short_rows
from hubport.reference.workers.searches import Search
from hubport.reference.workers.tensorflow.mesh import imported, run, tf, transformer
from hubport.reference.workers.tf1.edited import EditedVariables
from hubport.reference.workers.tf1.weights import ChosenWeights

from .options import STACKS, Options
from .vocabularies import END, PAD, Bytes, Pieces

PAST_ALL_BUCKETS = 160
"""Distances of 128 and more share the last bucket of the position bias."""
LONGEST = 1024
SCORED_POSITIONS = 48
GENERATED = 16
_WORDS = "shared/embedding"
_TRANSPOSED_TABLES = ("/relative_attention_bias", "/logits/kernel")


class T5Request(kit.Request):
    prefix: kit.File
    gin: kit.File | None
    tokenizer: kit.File | None
    """A SentencePiece model, or "bytes". None if there is none, or if it is a hint."""
    texts: kit.Texts


class T5:
    def __init__(self, request: T5Request) -> None:
        weights = ChosenWeights(request)  # type: ignore[arg-type]
        self._variables = EditedVariables(weights.shapes, weights.value)
        self._options = Options(request["gin"], self._variables.shapes)
        self._texts = request["texts"]
        self._tokenizer = self._vocabulary(request["tokenizer"] or disclosures.hint("tokenizer"))
        self._values: dict[str, Any] = {}

    def round_weights(self, dtype: str) -> None:
        self._variables.round_weights(dtype)
        self._values.clear()

    def record(self) -> kit.Recording:
        own, options = self._tokenizer, self._options
        length = min(max(options.length, PAST_ALL_BUCKETS), LONGEST)
        if own:
            probes = text_batches.probes_of(self._texts, own, own.encode, length)
            short, long = text_batches.batches_of(probes, length, PAD)
        else:
            probes, words = [], range(END + 1, self._variables.shapes[_WORDS][0])
            short, long = text_batches.random_batches(words, length, PAD)
        targets = np.roll(short.ids, 1, axis=0)
        batch, logits = self._teacher_forced(short, targets)
        long_batch, _ = self._teacher_forced(long, long.ids[:, :PAST_ALL_BUCKETS])
        rows, labels = short_rows(targets != PAD), np.where(targets == PAD, IGNORED, targets)
        self._variables.disclose(proved=())
        ids = {"pad_token_id": PAD, "eos_token_id": END, "decoder_start_token_id": PAD}
        values = self._values
        return kit.Recording(
            f"mesh-tensorflow 0.1.21 on TensorFlow {tf.__version__}",
            probes,
            [batch, long_batch],
            embeddings={
                name: Digest.of(value if name == _WORDS else value.T)
                for name, value in values.items()
                if name.endswith((_WORDS, *_TRANSPOSED_TABLES))
            },
            checksums={name: checksum(each) for name, each in values.items() if "/block_" in name},
            vocabulary=own.described(options.length) if own else None,
            config={**options.config, **ids},
            generation_config={**ids, "max_length": options.length + 1},
            searches=[self._greedy_search(short, probes)],
            losses=[Loss.teacher_forced(0, rows, logits[rows], labels[rows])],
        )

    def _teacher_forced(self, batch: kit.TokenBatch, targets: Any) -> tuple[Batch, Any]:
        def build(mesh: Any) -> dict[str, Any]:
            model, labels = self._model(), imported(mesh, targets)
            tensors: dict[str, Any] = {}
            for stack in STACKS:
                _watch(getattr(model, stack).layer_stack, stack, tensors)
            inputs = imported(mesh, batch.ids)
            tensors["logits"], _ = model.call_simple(
                inputs, labels, compute_loss=False, mode="eval"
            )
            return tensors

        values = run(build, self._value)
        inputs = {**batch.inputs, "decoder_input_ids": values.pop("decoder_input_ids").astype(int)}
        logits, is_real = values.pop("logits"), targets != PAD
        outputs = {
            name: Output.of(states, batch.mask if name.startswith("encoder") else is_real)
            for name, states in values.items()
        }
        sample = text_batches.sample_of(is_real, SCORED_POSITIONS)
        outputs["logits"] = Output.sampled(logits[sample], sample, is_real)
        return Batch(inputs, outputs, batch.probes), logits

    def _greedy_search(self, batch: kit.TokenBatch, texts: list[kit.Probe]) -> Search:
        count = min(kit.own_inputs.new_tokens(GENERATED), self._options.length)

        def build(mesh: Any) -> dict[str, Any]:
            return {"ids": self._model().decode(imported(mesh, batch.ids), max_decode_length=count)}

        rows = run(build, self._value)["ids"].tolist()
        ids = [row[: row.index(END) + 1] if END in row else row for row in rows]
        source = None if batch.probes else 0
        # A search starts from one whole text, and the batch may hold a pair or one that was cut.
        width = batch.ids.shape[1]
        probes = [n for n in batch.probes if len(texts[n].text) == 1 and len(texts[n].ids) <= width]
        ids = [row for n, row in zip(batch.probes, ids) if n in probes] if texts else ids
        return Search("greedy search", {}, ids, probes, batch=source, cut=count, barred=[])

    def _model(self) -> Any:
        rows = self._variables.shapes[_WORDS][0]
        return transformer.make_bitransformer(input_vocab_size=rows, output_vocab_size=rows)

    def _value(self, name: str, shape: list[int]) -> Any:
        if self._variables.shapes.get(name) != shape:
            raise kit.RefusedError(
                f"with these options, Mesh TensorFlow needs a variable {name} of shape {shape}"
            )
        self._values[name] = self._variables.to_feed(name)
        return self._values[name]

    def _vocabulary(self, source: kit.File | None) -> Pieces | Bytes | None:
        if source is None or source == "bytes":
            return Bytes() if source else None
        counts = (
            self._options.get(f"{kind}Vocabulary.extra_ids") for kind in ("SentencePiece", "")
        )
        return Pieces(source, next((each for each in counts if each is not None), None))


def _watch(layer_stack: Any, stack: str, tensors: dict[str, Any]) -> None:
    """Have a stack leave its ids in `tensors`, with the input of each block and its own output."""
    call = layer_stack.call
    per_block = sum(layer.name.startswith("block_000/") for layer in layer_stack.layers)

    def watched(context: Any, states: Any) -> Any:
        output = call(context, states)
        for n, each in enumerate(context.layer_outputs[::per_block]):
            tensors[f"{stack}_hidden_states.{n}"] = each
        if stack == "decoder":
            tensors["decoder_input_ids"] = context.inputs
        return output

    layer_stack.call = watched


if __name__ == "__main__":
    kit.serve(T5)
