"""An encoder and a decoder in the real fairseq: teacher-forced, and through its generator."""

from __future__ import annotations

import argparse
from typing import Any

import numpy as np
import torch

from . import devices, fairseq_setup, fairseq_tasks, text_batches
from .fairseq_symbols import Symbols
from .recording import Batch, Generation, Output, Probe, Recording
from .serve import Request, serve
from .text_batches import TokenBatch

GENERATED_TOKENS = 24


class Seq2Seq:
    def __init__(self, request: Request) -> None:
        self.request = request
        state = fairseq_setup.load_state(request["checkpoint"])
        config = fairseq_setup.model_config(state, request["unrecorded"])
        self.options = fairseq_setup.task_options(state)
        architecture = fairseq_setup.architecture_of(config)
        if request["as_transformer"]:
            config._name = config.arch = "transformer"
        else:
            _require_defined(architecture)
        self.framing = fairseq_tasks.set_up(architecture, self.options, request)
        self.task = self.framing.task
        self.source = Symbols(self.task.source_dictionary, request["source"])
        self.target = Symbols(self.task.target_dictionary, request["target"])
        self.name = fairseq_setup.name_with(self.source.subwords)
        config.task = self.options["task"]
        self.model = fairseq_setup.loaded_model(self.task, config, state["model"])
        if request["stores_positions"]:
            fairseq_setup.settle_sinusoids(self.model)

    def round_weights(self, dtype: str) -> None:
        fairseq_setup.round_weights(self.model, dtype, self.request["stores_positions"])

    def record(self) -> Recording:
        pad = self.source.dictionary.pad()
        reads, writes = map(fairseq_setup.probed_length, (self.model.encoder, self.model.decoder))
        if self.request["head"]:
            return self._record_classifier(min(reads, writes), pad)
        if self.request["source"]["dictionary"] is None:
            sources = text_batches.random_batches(self.source.words, reads, pad)
            targets = text_batches.random_batches(self.target.words, writes, pad)
            return Recording(self.name, [], list(map(self._translate, sources, targets)))
        probes = self._probes(self.source, self._read, reads)
        labels = self._probes(self.target, self._write, writes)
        sources = text_batches.batches_of(probes, reads, pad, closed=self.framing.closing_symbols)
        targets = text_batches.batches_of(labels, writes, pad)
        return Recording(
            self.name,
            probes,
            list(map(self._translate, sources, targets)),
            generations=self._generate(
                probes, sources[0].probes, min(GENERATED_TOKENS, writes - 1)
            ),
            target_probes=labels if self.request["has_target_tokenizer"] else [],
        )

    def _record_classifier(self, length: int, pad: int) -> Recording:
        """The head takes a batch only if each row has as many </s>."""
        eos = self.source.dictionary.eos()
        if self.request["source"]["dictionary"] is None:
            probes, batches = [], text_batches.random_batches(self.source.words, length, pad)
            for batch in batches:
                batch.ids[np.arange(len(batch.ids)), batch.mask.sum(1) - 1] = eos
        else:
            probes = self._probes(self.source, self._read, length)
            varied, long = text_batches.batches_of(probes, length, pad)
            batches = [*text_batches.grouped(varied, (varied.ids == eos).sum(1), pad), long]
        return Recording(self.name, probes, list(map(self._classify, batches)))

    def _probes(self, symbols: Symbols, encode: Any, length: int) -> list[Probe]:
        texts = self.request["texts"] + text_batches.vocabulary_texts(symbols.words, symbols.decode)
        probes = [encode(*text) for text in texts]
        return [*probes, text_batches.long_probe(probes, encode, length)]

    def _read(self, *texts: str) -> Probe:
        lines = [self.source.line(text) for text in texts]
        joint = " </s> " if self.options.get("separator_token") is None else " </s> </s> "
        ids = self.framing.source(self.source.ids(joint.join(lines)))
        return Probe(list(texts), ids.tolist(), " ".join(lines).split())

    def _write(self, text: str) -> Probe:
        line = self.target.line(text)
        return Probe([text], self.framing.target(self.target.ids(line)).tolist(), line.split())

    def _translate(self, source: TokenBatch, target: TokenBatch) -> Batch:
        rows = np.arange(len(source.ids)) % len(target.ids)
        mask = target.mask[rows]
        previous = _rotated(target.ids[rows], mask)
        features, outputs = self._states(source, previous, mask)
        outputs["logits"] = fairseq_setup.sampled_logits(self.model.decoder, features, mask)
        inputs = {"input_ids": source.ids, "attention_mask": source.mask}
        return Batch({**inputs, "decoder_input_ids": previous}, outputs, source.probes)

    def _classify(self, batch: TokenBatch) -> Batch:
        features, outputs = self._states(batch, _rotated(batch.ids, batch.mask), batch.mask)
        last = features[np.arange(len(batch.ids)), batch.mask.sum(1) - 1]
        outputs["logits"] = Output.of(self.model.classification_heads[self.request["head"]](last))
        return Batch({"input_ids": batch.ids, "attention_mask": batch.mask}, outputs, batch.probes)

    def _states(
        self, source: TokenBatch, previous: Any, mask: Any
    ) -> tuple[Any, dict[str, Output]]:
        encoded = self.model.encoder(
            devices.tensor(source.ids, self.model), src_lengths=None, return_all_hiddens=True
        )
        features, extra = self.model.decoder(
            devices.tensor(previous, self.model), encoder_out=encoded, features_only=True
        )
        # A pre-norm stack's last state counts after its closing norm, as in transformers.
        read = [*encoded["encoder_states"][:-1], *encoded["encoder_out"]]
        written = [*extra["inner_states"][:-1], features.transpose(0, 1)]
        return features, {
            f"{side}_hidden_states.{n}": Output.of(state.transpose(0, 1), where)
            for side, states, where in (("encoder", read, source.mask), ("decoder", written, mask))
            for n, state in enumerate(states)
        }

    def _generate(self, probes: list[Probe], chosen: list[int], limit: int) -> list[Generation]:
        dataset = self.framing.dataset(
            [self.source.ids(self.source.line(probes[n].text[0])) for n in chosen]
        )
        sample = dataset.collater([dataset[row] for row in range(len(chosen))])
        prefix = self.framing.prefix
        forced = None if prefix is None else torch.full((len(chosen), 1), prefix)
        sample, forced = devices.beside((sample, forced), self.model)
        generator = self.task.build_generator(
            [self.model], argparse.Namespace(beam=1, max_len_b=limit)
        )
        results = self.task.inference_step(generator, [self.model], sample, prefix_tokens=forced)
        by_row = dict(zip(sample["id"].tolist(), results))
        return [
            self.target.generation(probe, limit, by_row[row][0]["tokens"].tolist())
            for row, probe in enumerate(chosen)
        ]


def _require_defined(architecture: str) -> None:
    from fairseq.models import ARCH_MODEL_REGISTRY

    if architecture not in ARCH_MODEL_REGISTRY:
        raise ValueError(
            f"this fairseq does not define the architecture {architecture}; if that only names a "
            "size of the transformer, --set as_transformer=true builds it as one"
        )


def _rotated(ids: Any, mask: Any) -> Any:
    """A decoder's input as training makes it: the last symbol of each row moves to the front."""
    last = ids[np.arange(len(ids)), mask.sum(1) - 1]
    return np.where(mask, np.column_stack([last, ids[:, :-1]]), ids)


if __name__ == "__main__":
    serve(devices.on_device(Seq2Seq))
