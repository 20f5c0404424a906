"""A model of fairseq's speech_to_text task: teacher-forced, and through its generator."""

from __future__ import annotations

import argparse
import json
from abc import ABC, abstractmethod
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
import yaml

from .. import devices, disclosures, mapped, own_inputs
from ..losses import IGNORED, Loss, short_rows
from ..recording import FULL_SCALE, Batch, Output, Probe, Recording, Speech, as_array
from ..searches import Search
from ..text_batches import TokenBatch
from ..wire import SpeechToTextRequest
from . import setup, speech_probes, stacks
from .searches import Generator
from .speech import BATCHED, staying_in_float64
from .symbols import Symbols, load_dictionary
from .text import recorded_flags

FRAME = 400
"""The samples in a frame of the probes, and between two frames."""


class SpeechToText(ABC):
    input_name: str
    """What transformers calls the result of `prepare`."""
    epsilon: float | None = None
    """What `prepare` adds to a waveform's variance, if it normalises that."""
    stores_positions = False

    def __init__(self, request: SpeechToTextRequest) -> None:
        self.request = request
        state, text = setup.load_state(request), request["text"]
        self.task = _task(request, load_dictionary(text["dictionary"], text["rows"]))
        self.data = self.task.data_cfg
        self.rate = self.data.use_sample_rate
        encoders = {"bpe": self.data.bpe_tokenizer, "tokenizer": self.data.pre_tokenizer}
        self.symbols = Symbols(
            self.task.tgt_dict, text, {"text_flags": recorded_flags(None, encoders)}
        )
        self.model = self.build(state)
        if self.stores_positions:
            setup.settle_sinusoids(self.model)
        mapped.compute_in(self.model, torch.float64)
        self._tags = [each for each in self.task.tgt_dict.symbols if each.startswith("<lang:")]
        self._language = self._choose_language()
        self._forced = (
            self.task.tgt_dict.index(f"<lang:{self._language}>") if self._language else None
        )
        self.generator = _Transcriber(self.task, self.model, self._forced)

    @abstractmethod
    def build(self, state: dict[str, Any]) -> Any:
        """The model, with its weights."""

    @abstractmethod
    def prepare(self, sound: Any) -> Any:
        """What the task's dataset makes of one waveform."""

    @abstractmethod
    def config(self) -> dict[str, Any]:
        """What no output shows, beside the special ids."""

    @property
    @abstractmethod
    def layers(self) -> Any:
        """Those of the encoder."""

    def frames(self, length: int) -> int | None:
        """How many frames inputs of this `length` make, if the encoder adds padding to them."""
        return None

    def round_weights(self, dtype: str) -> None:
        setup.round_weights(self.model, dtype, self.stores_positions)

    def record(self) -> Recording:
        decoder, words = self.model.decoder, self.symbols.dictionary
        length, waveforms = (
            stacks.probed_length(decoder),
            speech_probes.waveforms(FRAME, FRAME, self.rate),
        )
        probes, (short, long) = self.symbols.probes_and_batches(
            self.request["texts"], self._encode, length
        )
        short = short.select(np.argsort(-short.mask.sum(axis=1), kind="stable")[:BATCHED])
        heard = [self._collate(waveforms[:BATCHED]), self._collate(waveforms[BATCHED:])]
        with staying_in_float64():
            first, logits = self._run(heard[0], short, [*range(BATCHED)])
            last, _ = self._run(heard[1], long.select([0]), [BATCHED])
            searches = self.generator.transcripts(heard, 1 if own_inputs.is_trial() else 0)
        rows = short_rows(short.mask)
        labels = np.where(short.mask, short.ids, IGNORED)
        ids = {"bos_token_id": words.bos(), "decoder_start_token_id": words.eos()}
        tables = {"words": decoder.embed_tokens, "output projection": decoder.output_projection}
        return Recording(
            self.symbols.name,
            probes,
            [first, last],
            speech=Speech(self.rate, waveforms, self.epsilon),
            embeddings={
                **stacks.word_tables(tables, words.unk()),
                **stacks.position_tables(
                    {"decoder": decoder}, stores_sinusoids=self.stores_positions
                ),
            },
            vocabulary=self.symbols.vocabulary(stacks.max_length(decoder), self._tags)
            if probes
            else None,
            config={
                **self.config(),
                **ids,
                "pad_token_id": words.pad(),
                "eos_token_id": words.eos(),
                "is_encoder_decoder": True,
                **({"target_lang": self._language} if self._language else {}),
            },
            generation_config={
                **self.generator.settings(),
                **self.generator.beam_settings(),
                **ids,
                "forced_bos_token_id": self._forced,
            },
            searches=searches,
            losses=[Loss.teacher_forced(0, rows, as_array(logits())[rows], labels[rows])],
            checksums=stacks.layer_checksums(decoder),
        )

    def _choose_language(self) -> str | None:
        if not (self.data.prepend_tgt_lang_tag and self.symbols.has_file):
            return None
        only = self._tags[0][len("<lang:") : -1] if len(self._tags) == 1 else None
        return str(disclosures.hint("target_lang", self.data.hub.get("tgt_lang") or only))

    def _encode(self, text: str) -> Probe:
        """A target, as the task's dataset frames it."""
        line, tag = self.symbols.line(text), [self._forced] if self._forced else []
        return Probe([text], [*tag, *self.symbols.ids(line).tolist()], line.split())

    def _collate(self, waveforms: list[Any]) -> dict[str, Any]:
        """The inputs are rounded to float32, as they are for the converted model."""
        sounds = (torch.from_numpy(samples / FULL_SCALE) for samples in waveforms)
        prepared = [self.prepare(sound).float().double() for sound in sounds]
        padded = torch.nn.utils.rnn.pad_sequence(prepared, batch_first=True)
        lengths = [len(each if self.request["masks_padding"] else padded[0]) for each in prepared]
        inputs: dict[str, Any] = {"src_tokens": padded, "src_lengths": torch.tensor(lengths)}
        return dict(devices.beside(inputs, self.model))

    def _run(
        self, heard: dict[str, Any], target: TokenBatch, probes: list[int]
    ) -> tuple[Batch, Any]:
        """Also returns a function for all the logits, which only a short batch can afford."""
        start = np.full(len(target.ids), self.symbols.dictionary.eos())
        previous = np.where(target.mask, np.column_stack([start, target.ids[:, :-1]]), target.ids)
        states: list[Any] = []
        hooks = [
            layer.register_forward_pre_hook(lambda _, x: states.append(x[0].transpose(0, 1)))
            for layer in self.layers
        ]
        encoded = self.model.encoder(**heard)
        for hook in hooks:
            hook.remove()
        frames = self.frames(heard["src_tokens"].shape[1])
        decoder = self.model.decoder
        features, extra = decoder.extract_features_scriptable(
            devices.tensor(previous, self.model), encoded
        )
        read, paddings = encoded["encoder_out"][0].transpose(0, 1), encoded["encoder_padding_mask"]
        outputs = {
            f"encoder_hidden_states.{n}": Output.of(each[:, :frames])
            for n, each in enumerate(states)
        }
        outputs["encoder_last_hidden_state"] = Output.of(
            read, as_array(~paddings[0]) if paddings else None
        )
        outputs.update(
            stacks.hidden_states(extra["inner_states"], features, target.mask, "decoder_")
        )
        outputs["logits"] = stacks.sampled_logits(decoder, features, target.mask)
        for output in outputs.values():
            output.values = output.values.astype(np.float32)

        sources = as_array(heard["src_tokens"]).astype(np.float32)
        inputs = {self.input_name: sources, "decoder_input_ids": previous}
        if self.request["masks_padding"]:
            is_real = np.arange(sources.shape[1]) < as_array(heard["src_lengths"])[:, None]
            inputs["attention_mask"] = is_real.astype(np.int32)
        return Batch(inputs, outputs, probes), lambda: decoder.output_layer(features)


class _Transcriber(Generator):
    """Its `tokens` are the inputs of the encoder."""

    def transcripts(self, batches: list[dict[str, Any]], number: int) -> list[Search]:
        heard = batches[number]
        rows = list(range(len(heard["src_lengths"])))
        searches = [self._greedy_search(heard, rows), *self._beam_search(heard, rows)]
        return [replace(each, probes=[], batch=number, rows=each.probes) for each in searches]

    def _build(self, **flags: Any) -> Any:
        return super()._build(prefix_size=1, **flags)

    def _step(self, generator: Any, tokens: Any) -> Any:
        lengths = tokens["src_lengths"][:, None]
        prefix = None if self.prefix is None else torch.full_like(lengths, self.prefix)
        sample = {"net_input": tokens}
        return self.task.inference_step(generator, [self.model], sample, prefix_tokens=prefix)


def _task(request: SpeechToTextRequest, dictionary: Any) -> Any:
    """It gets a copy of config.yaml, which fairseq would read with a loader that builds objects."""
    from fairseq.tasks.speech_to_text import SpeechToTextTask

    path = request["data_config"]
    data = yaml.safe_load(Path(path).read_bytes()) if path else disclosures.hint("data_config")
    Path("data.yaml").write_text(json.dumps(data, default=str), encoding="utf-8")
    return SpeechToTextTask(argparse.Namespace(data=".", config_yaml="data.yaml"), dictionary)
