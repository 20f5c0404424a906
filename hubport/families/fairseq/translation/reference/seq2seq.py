"""An encoder and a decoder in the real fairseq: teacher-forced, and through its generator."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from hubport.reference.workers import devices, disclosures, text_batches
from hubport.reference.workers.fairseq import setup, stacks
from hubport.reference.workers.fairseq.searches import Generator
from hubport.reference.workers.fairseq.symbols import Symbols
from hubport.reference.workers.kit import Batch, Digest, Output, Probe, Recording, as_array, serve
from hubport.reference.workers.losses import IGNORED, Loss, short_rows
from hubport.reference.workers.text_batches import TokenBatch

from . import Seq2SeqRequest, tasks

HEADS = {key: key for key in ("encoder_attention_heads", "decoder_attention_heads")}


class Seq2Seq:
    def __init__(self, request: Seq2SeqRequest) -> None:
        self.request = request
        state = setup.load_state(request)
        config = setup.model_config(state, HEADS)
        options = setup.task_options(state)
        architecture = setup.architecture_of(config)
        _define(architecture, config)
        self.framing = tasks.set_up(architecture, options, request)
        task = self.framing.task
        self.source = Symbols(task.source_dictionary, request["source"], state)
        self.target = Symbols(task.target_dictionary, request["target"], state)
        config.task = options["task"]
        self.model = setup.loaded_model(
            task, config, setup.with_head(state["model"], request["head"])
        )
        if request["stores_positions"]:
            setup.settle_sinusoids(self.model)
        self.head, self.head_config = request["head"], {}
        if self.head:
            self.head_config = setup.head_config(state, self.model, self.head, request["labels"])
        self.generator = Generator(task, self.model, self.framing.prefix)
        self.start, self.forced = self.generator.opening([self.source.dictionary.eos()])

    def round_weights(self, dtype: str) -> None:
        setup.round_weights(self.model, dtype, self.request["stores_positions"])

    def record(self) -> Recording:
        reads, writes = map(stacks.probed_length, (self.model.encoder, self.model.decoder))
        if self.head:
            recording = self._record_classifier(min(reads, writes))
        else:
            recording = self._record_generator(reads, writes)
        if self.source.has_file:
            self._add_vocabularies(recording)
        return replace(
            recording,
            embeddings=self._tables(),
            checksums=stacks.layer_checksums(self.model),
            config=self._config(),
        )

    def _record_generator(self, reads: int, writes: int) -> Recording:
        texts, closed = self.request["texts"], self.framing.closing_symbols
        probes, sources = self.source.probes_and_batches(texts, self._read, reads, closed)
        labels, targets = self.target.probes_and_batches(texts, self._write, writes)
        sentences = self._sentences(probes, reads) if probes else sources[0]
        batches = list(map(self._translate, sources, targets))
        # The converter may be wrong to think that one tokenizer will do for both sides.
        pairs = zip(probes, labels)
        is_apart = any(one.text == other.text and one.ids != other.ids for one, other in pairs)
        return Recording(
            self.source.name,
            probes,
            batches,
            target_probes=labels if is_apart or self.request["has_target_tokenizer"] else [],
            generation_config={
                **self.generator.settings(),
                **self.generator.beam_settings(),
                "bos_token_id": self.target.dictionary.bos(),
                "decoder_start_token_id": self.start,
                "forced_bos_token_id": self.forced,
            },
            searches=self.generator.translations(sentences) if sentences else [],
            losses=[self._loss(sources[0], targets[0])],
        )

    def _record_classifier(self, length: int) -> Recording:
        """The head takes a batch only if each row has as many </s>."""
        eos = self.source.dictionary.eos()
        probes, batches = self.source.probes_and_batches(self.request["texts"], self._read, length)
        if probes:
            varied, long = batches
            ends = (varied.ids == eos).sum(1)
            batches = [*(varied.select(np.flatnonzero(ends == n)) for n in np.unique(ends)), long]
        else:
            for batch in batches:
                batch.ids[np.arange(len(batch.ids)), batch.mask.sum(1) - 1] = eos
        return Recording(self.source.name, probes, list(map(self._classify, batches)))

    def _add_vocabularies(self, recording: Recording) -> None:
        reads, writes = map(stacks.max_length, (self.model.encoder, self.model.decoder))
        tags = self.framing.tags
        recording.vocabulary = self.source.vocabulary(reads, tags, writes=self.target)
        if recording.target_probes:
            recording.target_vocabulary = self.target.vocabulary(writes, tags)

    def _tables(self) -> dict[str, Digest]:
        encoder, decoder = self.model.encoder, self.model.decoder
        words = {"source words": encoder.embed_tokens, "target words": decoder.embed_tokens}
        if not self.head:
            words["output projection"] = decoder.output_projection
        both, stores = {"encoder": encoder, "decoder": decoder}, self.request["stores_positions"]
        return {
            **stacks.word_tables(words, self.target.dictionary.unk()),
            **stacks.position_tables(both, stores_sinusoids=stores),
        }

    def _config(self) -> dict[str, Any]:
        encoder, decoder, words = self.model.encoder, self.model.decoder, self.target.dictionary
        return {
            "is_encoder_decoder": True,
            "bos_token_id": words.bos(),
            "pad_token_id": words.pad(),
            "eos_token_id": words.eos(),
            "decoder_start_token_id": self.start,
            "max_position_embeddings": max(map(stacks.max_length, (encoder, decoder))),
            "encoder_layerdrop": encoder.encoder_layerdrop,
            "decoder_layerdrop": decoder.decoder_layerdrop,
            **stacks.dropouts(decoder),
            **stacks.untied(decoder),
            **self.framing.languages,
            **self.head_config,
        }

    def _sentences(self, probes: list[Probe], length: int) -> TokenBatch | None:
        """Short texts, whose outputs end soon: first prose, and last the model's own words."""
        longest, count = min(length, text_batches.SHORT_LENGTH), self.generator.text_count
        short = [n for n, probe in enumerate(probes) if probe.pieces and len(probe.ids) <= longest]
        chosen = sorted({*short[: (count + 1) // 2], *short[::-1][: count // 2]})
        chosen = text_batches.prompts_among(probes, chosen, length)
        rows = [probes[n].ids for n in chosen]
        return text_batches.padded(rows, self.source.dictionary.pad(), chosen) if rows else None

    def _read(self, *texts: str) -> Probe:
        lines = [self.source.line(text) for text in texts]
        ids = self.framing.source(self.source.ids(self.framing.joint.join(lines)))
        return Probe(list(texts), ids.tolist(), " ".join(lines).split())

    def _write(self, text: str) -> Probe:
        line = self.target.line(text)
        return Probe([text], self.framing.target(self.target.ids(line)).tolist(), line.split())

    def _translate(self, source: TokenBatch, target: TokenBatch) -> Batch:
        rows = np.arange(len(source.ids)) % len(target.ids)
        mask = target.mask[rows]
        previous = self._shifted(target.ids[rows], mask)
        features, outputs = self._states(source, previous, mask)
        outputs["logits"] = stacks.sampled_logits(self.model.decoder, features, mask)
        return Batch({**source.inputs, "decoder_input_ids": previous}, outputs, source.probes)

    def _loss(self, source: TokenBatch, target: TokenBatch) -> Loss:
        """On two rows of the first batch, with the decoder's input as training makes it."""
        rows = short_rows(target.mask[: len(source.ids)])
        read, written = source.select(rows), target.select(rows)
        features, _ = self._states(read, self._shifted(written.ids, written.mask), written.mask)
        logits = as_array(self.model.decoder.output_layer(features))
        return Loss.teacher_forced(0, rows, logits, np.where(written.mask, written.ids, IGNORED))

    def _shifted(self, ids: Any, mask: Any) -> Any:
        """A decoder's input for these labels."""
        starts = np.full(len(ids), self.start)
        return np.where(mask, np.column_stack([starts, ids[:, :-1]]), ids)

    def _classify(self, batch: TokenBatch) -> Batch:
        features, outputs = self._states(batch, self._shifted(batch.ids, batch.mask), batch.mask)
        last = features[np.arange(len(batch.ids)), batch.mask.sum(1) - 1]
        outputs["logits"] = Output.of(self.model.classification_heads[self.head](last))
        return Batch(batch.inputs, outputs, batch.probes)

    def _states(
        self, source: TokenBatch, previous: Any, mask: Any
    ) -> tuple[Any, dict[str, Output]]:
        encoded = self.model.encoder(
            devices.tensor(source.ids, self.model), src_lengths=None, return_all_hiddens=True
        )
        features, extra = self.model.decoder(
            devices.tensor(previous, self.model), encoder_out=encoded, features_only=True
        )
        read = encoded["encoder_out"][0].transpose(0, 1)
        return features, {
            **stacks.hidden_states(encoded["encoder_states"], read, source.mask, "encoder_"),
            **stacks.hidden_states(extra["inner_states"], features, mask, "decoder_"),
        }


def _define(architecture: str, config: Any) -> None:
    if architecture in setup.import_fairseq().models.ARCH_MODEL_REGISTRY:
        return
    if not disclosures.hint("as_transformer"):
        raise setup.undefined(
            architecture,
            "; if it only names a size of the transformer, --set as_transformer=true builds one",
        )
    config._name = config.arch = "transformer"


if __name__ == "__main__":
    serve(devices.on_device(Seq2Seq))
