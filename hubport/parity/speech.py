"""From raw waveforms through the folder's processor, and from a CTC head's logits to words."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from typing import cast
from unittest import mock

import numpy as np

from hubport.formats.tensor import Array
from hubport.parity.converted import ConvertedModel
from hubport.parity.findings import Findings
from hubport.parity.outputs import compare_output, label_of
from hubport.parity.processors import load_processor
from hubport.parity.report import Check
from hubport.parity.settings import compare_settings
from hubport.parity.token_ids import compare_texts
from hubport.reference.workers.recording import FULL_SCALE, Batch, Output, Recording, Speech

PRECISION = "float64"
"""On both sides: float32's rounding alone takes a trained wav2vec 2.0 beyond the tolerance."""
FLOAT32_TOLERANCE = 1e-2
"""Of the output's largest magnitude, in the precision that users run. It finds gross faults."""
TRANSFORMERS_EPSILON = 1e-7
"""What its feature extractor adds to a waveform's variance. No setting changes it."""
UNTRAINED_SYMBOLS = {"</s>": "", "<s>": "<pad>"}
"""No CTC target holds ids 1 and 2. This is how transformers prints them, and how fairseq does."""
_FILTER_BANKS = "transformers.models.speech_to_text.feature_extraction_speech_to_text"
_NOT_FROM_SOUND = ("mask_time_indices", "decoder_input_ids")


class SpeechComparison:
    def __init__(self, model: ConvertedModel, recording: Recording) -> None:
        self._speech = cast(Speech, recording.speech)
        self._model = model
        self._batches = recording.batches
        self._last_output = list(recording.batches[0].outputs)[-1]
        self._input = (
            "input_features" if "input_features" in self._batches[0].inputs else "input_values"
        )
        self._is_float32_checked = recording.format_version > 1
        with self._without_torchaudio():
            self._processor = load_processor(model.folder, self._speech)

    def compare_waveforms(self) -> Findings:
        """The processor must make the inputs that the original had, which the model then gets."""
        values = []
        for batch in self._batches:
            ours, mask = self._processed(batch), batch.inputs.get("attention_mask", ())
            if not np.array_equal(ours.get("attention_mask", ()), mask):
                detail = "the processor does not mask the padding as the original does"
                return Findings.of("waveforms", False, detail)
            values.append(self._corrected(ours, batch))
        theirs = [batch.inputs[self._input] for batch in self._batches]
        name = "waveforms" if self._input == "input_values" else "filter banks"
        tables = [Output.of(each).values for each in values]
        return Findings([compare_output(name, tables, theirs)])

    def compare_results(self) -> Findings:
        checks = [self._check_float32()] if self._is_float32_checked else []
        findings, speech = Findings(checks, [self._describe_precision()]), self._speech
        if not speech.spellings:
            return findings
        tokenizer = self._processor.tokenizer
        findings += compare_settings("tokenizer", tokenizer, speech.tokenizer)
        for index, token in tokenizer.added_tokens_decoder.items():
            if index >= tokenizer.vocab_size:  # and so past the head's last output
                detail = f"{token.content!r} is a special token, and not in the vocabulary"
                findings += Findings.of("tokenizer", False, detail)
        spelled = self._decoded([each.path for each in speech.spellings])
        for name, ours, theirs in (
            ("transcripts", self.transcripts(), speech.transcripts),
            ("vocabulary", spelled, speech.spellings),
        ):
            findings += compare_texts(name, ours, [each.text for each in theirs], "decoded alike")
        return findings

    def transcripts(self) -> list[str]:
        return self._decoded([*self._greedy_paths()])

    def _decoded(self, paths: list[list[int]]) -> list[str]:
        return [as_the_original_prints(text) for text in self._processor.batch_decode(paths)]

    def _processed(self, batch: Batch) -> dict[str, Array]:
        sounds = [self._sound(probe) for probe in batch.probes]
        rate = self._speech.sampling_rate
        with self._without_torchaudio():
            made = self._processor(sounds, sampling_rate=rate, padding=True, return_tensors="np")
        return {**made, **{k: v for k, v in batch.inputs.items() if k in _NOT_FROM_SOUND}}

    def _without_torchaudio(self) -> AbstractContextManager[object]:
        """Where it is installed it makes the filter banks, and rounds beyond the tolerance."""
        if self._input == "input_values":
            return nullcontext()
        return mock.patch(f"{_FILTER_BANKS}.is_speech_available", return_value=False)

    def _corrected(self, processed: dict[str, Array], batch: Batch) -> Array:
        """The processor's values as they would be with the original's epsilon."""
        values = processed[self._input]
        return values if self._speech.epsilon is None else values * self._gains(batch)

    def _sound(self, probe: int) -> Array:
        sound: Array = self._speech.waveforms[probe].astype(np.float32) / FULL_SCALE
        return sound

    def _gains(self, batch: Batch) -> Array:
        """For each row, the one factor by which the two epsilons set the waveforms apart."""
        epsilon = self._speech.epsilon or TRANSFORMERS_EPSILON
        variances = np.array([[self._sound(probe).var(dtype=float)] for probe in batch.probes])
        gains: Array = np.sqrt((variances + TRANSFORMERS_EPSILON) / (variances + epsilon))
        return gains

    def _check_float32(self) -> Check:
        error, scale = self._distance_in_float32(corrects_epsilon=True)
        name, allowed = f"{label_of(self._last_output)} in float32", FLOAT32_TOLERANCE * scale
        if not np.isfinite(error):
            return Check(name=name, passed=False, detail="the model gives NaN or infinity")
        return Check(name=name, passed=error <= allowed, error=error, tolerance=allowed)

    def _describe_precision(self) -> str:
        if self._speech.epsilon is None:
            return f"both sides ran in {PRECISION}, but for one looser check in float32"
        louder = max(1 / float(self._gains(batch).min()) - 1 for batch in self._batches)
        error, scale = self._distance_in_float32(corrects_epsilon=False)
        return (
            f"both sides ran in {PRECISION}, on audio normalised with the original's epsilon of "
            f"{self._speech.epsilon:.0e}. transformers has {TRANSFORMERS_EPSILON:.0e}, which makes "
            f"the probes up to {louder:.2%} louder; that and float32 move the "
            f"{label_of(self._last_output)} by {error / scale:.1e} of the scale"
        )

    def _distance_in_float32(self, *, corrects_epsilon: bool) -> tuple[float, float]:
        """The last output's largest error on the processor's values, and that output's scale."""
        name, errors, scales = self._last_output, [], [1.0]
        for batch in self._batches:
            inputs, theirs = self._processed(batch), batch.outputs[name]
            if corrects_epsilon:
                inputs[self._input] = self._corrected(inputs, batch)
            ours = self._model.run(inputs, {name: theirs}, "float32")[name]
            errors.append(np.abs(ours - theirs.values).max())
            scales.append(float(np.abs(theirs.values).max()))
        return float(np.max(errors)), max(scales)

    def _greedy_paths(self) -> Iterator[list[int]]:
        for batch in self._batches:
            shape = batch.outputs["logits"].shape
            every_frame = Output(shape, np.arange(shape[0] * shape[1]), None)
            table = self._model.run(batch.inputs, {"logits": every_frame}, PRECISION)
            for probe, logits in zip(batch.probes, table["logits"].reshape(shape), strict=True):
                frames = len(self._speech.transcripts[probe].path)
                yield logits[:frames].argmax(axis=-1).tolist()


def as_the_original_prints(text: str) -> str:
    for ours, theirs in UNTRAINED_SYMBOLS.items():
        text = text.replace(ours, theirs)
    return " ".join(text.split())
