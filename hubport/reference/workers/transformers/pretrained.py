"""A class of transformers as the original: all that its forms in three frameworks share."""

from __future__ import annotations

import json
from abc import ABC, abstractmethod
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar, Final, Iterator

import numpy as np

from .. import disclosures
from ..digests import Digest
from ..images import RAW_ROWS, Images, Sounds
from ..losses import IGNORED, Loss
from ..recording import Batch, Probe, Recording, as_array
from ..searches import Search
from ..serve import RefusedError
from ..text_batches import prompts_among
from ..vocabulary import Vocabulary, digests_of
from ..wire import FlaxRequest, KerasRequest, PytorchRequest
from .config import Settings, in_effect, part_of, stated_config, stated_generation
from .inputs import Inputs, Lengths, batch_inputs, kept_outputs, unpadded_text
from .processor import cause_of, load_processor
from .searches import LONGEST_PROMPT, NEW_TOKENS, PROMPTS, Searcher
from .vocabulary import load_tokenizer, tokenizer_probes, vocabulary_of

LABEL_LENGTHS = (7, 4)
SHORTEST_PROMPT = 3
NAMES_SHOWN = 4
_FILES: Final = ("config", "generation_config", "processor")
_TEXT_INPUTS = {"input_ids", "attention_mask", "token_type_ids"}
# Their `generate` builds a prompt of its own, which it does otherwise in each version.
_OWN_GENERATE = ("blip", "whisper")


class Pretrained(ABC):
    class_prefix = ""
    ignored_settings: ClassVar[Settings] = {}
    """What this framework's `generate` ignores, with the values at which each does nothing."""

    def __init__(
        self, transformers: Any, request: PytorchRequest | KerasRequest | FlaxRequest
    ) -> None:
        self.transformers, self.absent = transformers, request["absent_modules"]
        self.name = request["model_class"] or disclosures.hint("architectures")[0]
        model_class = getattr(transformers, self.class_prefix + self.name, None)
        if model_class is None:
            raise RefusedError(
                f"transformers {transformers.__version__} has no class "
                f"{self.class_prefix}{self.name}"
            )
        files = {key: request[key] or disclosures.hint(key) for key in _FILES}
        self._stated = json.loads(Path(files["config"]).read_bytes())
        self._stated.update(disclosures.hint("overrides", {}))
        if self._stated.get("model_type") != model_class.config_class.model_type:
            disclosures.hint("model_type")  # the user's word chose the class
        self.config = model_class.config_class.from_dict(json.loads(json.dumps(self._stated)))
        self.model = self._load(model_class, request["weights"])
        self._lengths = Lengths.of(self.config, self._weight_count())

        self._generation: Settings | None = None
        if self.model.can_generate():
            path = files["generation_config"]
            self._generation = stated_generation(transformers, self.config, self._stated, path)
            self.model.generation_config = transformers.GenerationConfig(**self._generation)
        self._processor_file, self._texts = files["processor"], request["texts"]
        self.tokenizer: Any = None
        if request["texts"] and (folder := request["tokenizer"] or disclosures.hint("tokenizer")):
            self.tokenizer = load_tokenizer(transformers, folder, self.config)

    @property
    @abstractmethod
    def reference(self) -> str:
        """What runs, for the report."""

    @property
    @abstractmethod
    def parameters(self) -> list[str]:
        """The names of the model's arguments."""

    @abstractmethod
    def _load(self, model_class: Any, weights: Any) -> Any: ...

    @abstractmethod
    def _tables(self) -> Iterator[tuple[str, Any]]:
        """Each table that the model looks rows up in, by name."""

    @abstractmethod
    def _tensors(self, inputs: Inputs) -> Inputs: ...

    @abstractmethod
    def _call(self, inputs: Inputs, options: Settings) -> Any: ...

    def _weight_count(self) -> int:
        return int(self.model.num_parameters())

    def record(self) -> Recording:
        self._processor = load_processor(
            self.transformers, self._processor_file, self.config, self.parameters
        )
        self.probes: list[Probe] = []
        if self.tokenizer is not None:
            self.probes = tokenizer_probes(self.tokenizer, self._texts, self._lengths.text)
        made = batch_inputs(
            self.parameters, self.name, self.config, self._lengths, self.tokenizer, self.probes
        )
        recording = Recording(self.reference, self.probes, [self._batch(*each) for each in made])
        recording.is_same_class = True
        recording.embeddings = {name: Digest.of(table) for name, table in self._tables()}
        self._doubt_positions(recording)
        recording.config = stated_config(
            self.transformers, self.model.config, self._stated, self.name
        )
        if self.tokenizer is not None:
            recording.vocabulary = self._vocabulary()
        media = self._processor and self._processor.media
        recording.images = media if isinstance(media, Images) else None
        recording.sounds = media if isinstance(media, Sounds) else None
        if self._generation is not None:
            recording.generation_config = in_effect(self.transformers, self._generation)
            recording.losses = list(self._losses(recording.batches[0]))
            recording.searches = self._searches(recording.batches, self._generation)
        return recording

    def _refuse_missing(self, missing: list[str]) -> None:
        if names := ", ".join(missing[:NAMES_SHOWN]):
            raise RefusedError(
                f"{self.class_prefix}{self.name} would fill these at random: {names}"
            )

    def _vocabulary(self) -> Vocabulary:
        """A tokenizer.json without a decoder only joins tokens, and its class may do better."""
        vocabulary = vocabulary_of(self.tokenizer)
        vocabulary.files = digests_of(Path(self.tokenizer.name_or_path))
        backend = getattr(self.tokenizer, "backend_tokenizer", None)
        return replace(vocabulary, decodings=[]) if backend and not backend.decoder else vocabulary

    def _batch(self, inputs: Inputs, probes: list[int]) -> Batch:
        """The processor's output replaces the noise in `inputs`, if the model takes it."""
        if self._processor and self._processor.input_name in inputs:
            try:
                return self._run(self._processor.raw(inputs), probes)
            except (ValueError, RuntimeError, RefusedError) as error:
                disclosures.assume(
                    "that the model suits its processor, whose output the original rejects "
                    f"({cause_of(error)})"
                )
        return self._run(inputs, probes)

    def _run(self, inputs: Inputs, probes: list[int]) -> Batch:
        options = {"output_hidden_states": True, "return_dict": True}
        results = self._call(self._expanded(inputs), options)
        unfilled = [f"{module}_output" for module in self.absent]
        filled = {name: value for name, value in results.items() if name not in unfilled}
        return Batch(inputs, kept_outputs(filled, inputs, self.config), probes)

    def _expanded(self, inputs: Inputs) -> Inputs:
        return self._processor.expand(inputs) if self._processor and RAW_ROWS in inputs else inputs

    def _encoder_inputs(self, batch: Batch, rows: list[int]) -> Inputs:
        inputs = self._expanded(batch.inputs)
        return {name: array[rows] for name, array in inputs.items() if "decoder_" not in name}

    def _doubt_positions(self, recording: Recording) -> None:
        """A table's digest covers the positions that no text reached. Computed ones have none."""
        limit, reached = self._lengths.limit, self._lengths.text
        is_stored = any(
            each.rows - 2 <= (limit or 0) <= each.rows for each in recording.embeddings.values()
        )
        if "input_ids" in self.parameters and limit and limit - 2 > reached and not is_stored:
            disclosures.assume(
                f"the positions from {reached:,} to {limit:,}, which no text reached"
            )

    def _losses(self, batch: Batch) -> Iterator[Loss]:
        """Given labels alone, the original makes its decoder's input by its own shift."""
        if not (self.config.is_encoder_decoder and "labels" in self.parameters):
            return
        if disclosures.hint("decoder_start_token_id") is not None:
            return  # the user wants the labels shifted otherwise
        rows = list(range(len(next(iter(batch.inputs.values())))))[: len(LABEL_LENGTHS)]
        decoder = part_of(self.config, "decoder")
        labels = unpadded_text(decoder, max(LABEL_LENGTHS), len(rows))["input_ids"]
        for row, length in zip(rows, LABEL_LENGTHS):
            labels[row, length:] = IGNORED
        inputs = {**self._encoder_inputs(batch, rows), "labels": labels}
        try:
            logits = as_array(self._call(inputs, {"return_dict": True})["logits"])
        except (AssertionError, AttributeError, TypeError, ValueError):
            return  # its config names no start or padding token, so it cannot train either
        yield Loss.teacher_forced(0, rows, logits, labels)

    def _searches(self, batches: list[Batch], settings: Settings) -> list[Search]:
        if self.config.model_type in _OWN_GENERATE:
            disclosures.assume("what `generate` returns; only its settings were compared")
            return []
        has_encoder = self.config.is_encoder_decoder
        searcher = Searcher(self._generate, settings, has_encoder, self.ignored_settings)
        prompts, origin = self._prompts(batches, settings)
        try:
            return list(searcher.searches(prompts, **origin))
        except Exception as error:  # each class fails in a way of its own
            disclosures.assume(f"generation, at which the original fails ({cause_of(error)})")
            return []

    def _prompts(
        self, batches: list[Batch], settings: Settings
    ) -> tuple[list[Inputs], dict[str, Any]]:
        """A few rows to generate from, and where they are from. This may add a batch."""
        vocabulary = getattr(part_of(self.config, "encoder"), "vocab_size", 0)
        room = min(LONGEST_PROMPT, self._lengths.text - NEW_TOKENS - 1)
        if not self.config.is_encoder_decoder:  # its own limit counts the prompt
            room = min(room, (settings.get("max_length") or 2 * room) // 2)
        room = max(room, SHORTEST_PROMPT)
        # A trained model may end at once after a word or two.
        texts = [
            number
            for number, probe in enumerate(self.probes)
            if len(probe.text) == 1 and room // 2 < len(probe.ids) <= room
            if max(probe.ids) < vocabulary
        ][:PROMPTS]
        longest = self._lengths.text if self.config.is_encoder_decoder else self._lengths.text // 2
        texts = prompts_among(self.probes, texts, longest)
        if self.tokenizer is not None and texts and "input_ids" in self.parameters:
            encoded = (self.tokenizer(self.probes[n].text, return_tensors="np") for n in texts)
            return [dict(each) for each in encoded], {"probes": texts}
        number = 0
        if not self.config.is_encoder_decoder and set(batches[0].inputs) <= _TEXT_INPUTS:
            number = len(batches)
            batches.append(self._run(unpadded_text(self.config, room, PROMPTS), []))
        rows = np.arange(len(next(iter(batches[number].inputs.values()))))[:PROMPTS]
        return [self._encoder_inputs(batches[number], [row]) for row in rows], {"batch": number}

    def _generate(self, inputs: Inputs, options: Settings) -> list[int]:
        rows = as_array(self.model.generate(**self._tensors(inputs), **options))
        return list(rows[0].tolist())
