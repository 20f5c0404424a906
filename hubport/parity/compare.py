"""The proof in order: the folder loads, the inputs are equal, then every layer and head agrees."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cache, partial
from pathlib import Path

from hubport.formats.tensor import Array
from hubport.parity.converted import ConvertedModel, quiet_transformers
from hubport.parity.generation import GenerationComparison
from hubport.parity.outputs import Tables, compare_output, in_doubt
from hubport.parity.report import Check, Report, failing_as
from hubport.parity.speech import PRECISION, SpeechComparison
from hubport.parity.target import Target
from hubport.parity.token_ids import TokenComparison
from hubport.reference.workers.devices import Device
from hubport.reference.workers.recording import Recording

NUDGED_RUNS = 3


def compare(
    folder: Path, target: Target, original: Callable[[], Recording], device: Device | None = None
) -> Report:
    """Judge `folder`. It is loaded before `original` is called, so that both can work at once."""
    device = device or Device()
    checks: list[Check] = []
    exceptions: list[str] = []
    with quiet_transformers():
        model = None
        with failing_as("weights", checks, folder):
            model = ConvertedModel(folder, target)
            checks.append(model.check_loading())
            with suppress(Exception):  # only to be ready; whether it is needed shows below
                _ = (folder / "tokenizer.json").exists() and model.tokenizer
        recording = original()
        if model is not None and recording.speech:
            exceptions = _compare_speech(folder, model, recording, device, checks)
        elif model is not None:
            exceptions = _compare_text(folder, target, model, recording, device, checks)
    return Report.of(recording, device.name, checks, exceptions)


def _compare_text(
    folder: Path,
    target: Target,
    model: ConvertedModel,
    recording: Recording,
    device: Device,
    checks: list[Check],
) -> list[str]:
    """Add to `checks`, and return the known exceptions."""
    tokens, exceptions = None, list[str]()
    if recording.probes:
        with failing_as("token ids", checks, folder):
            tokens = TokenComparison(model.tokenizer, recording.probes, target.aliases)
            check, exceptions = tokens.check_ids()
            checks.append(check)
    with failing_as("outputs", checks, folder):
        batches = recording.batches
        inputs = [tokens.padded_inputs(b) if tokens and b.probes else b.inputs for b in batches]
        checks += model.on(device, lambda: _check_outputs(model, inputs, recording))
    if tokens and recording.generations:
        with failing_as("generation", checks, folder):
            generating = GenerationComparison(model, tokens, recording)
            checks += model.on(device, generating.check)
            exceptions += generating.exceptions
    return exceptions


def _compare_speech(
    folder: Path, model: ConvertedModel, recording: Recording, device: Device, checks: list[Check]
) -> list[str]:
    """Add to `checks`, and return the known exceptions."""
    with failing_as("waveforms", checks, folder):
        speech = SpeechComparison(folder, model, recording)
        checks.append(speech.check_waveforms())
        inputs = [batch.inputs for batch in recording.batches]
        with failing_as("outputs", checks, folder):
            checks += model.on(device, lambda: _check_outputs(model, inputs, recording, PRECISION))
            checks += model.on(device, speech.check_results)
        return speech.exceptions
    return []


def _check_outputs(
    model: ConvertedModel,
    inputs: Sequence[Mapping[str, Array]],
    recording: Recording,
    precision: str = "float32",
) -> list[Check]:
    @cache
    def computed(number: int, dtype: str, nudge: int) -> Mapping[str, Array]:
        return model.run(inputs[number], recording.batches[number].outputs, dtype, nudge)

    def check(name: str, original: Tables) -> Check:
        numbers = [n for n, batch in enumerate(recording.batches) if name in batch.outputs]
        ours = [computed(n, precision, 0)[name] for n in numbers]

        def again(dtype: str, nudge: int = 0) -> Tables:
            """Only a batch with a position in doubt runs again, but all of it.

            Experts may be routed by the whole batch, and a re-check must draw the same nudges.
            """
            batches = zip(numbers, ours, in_doubt(ours, original), strict=True)
            return [computed(n, dtype, nudge)[name] if is_in else t for n, t, is_in in batches]

        in_float64 = None if model.is_offloaded else partial(again, "float64")
        nudged = (again(precision, seed) for seed in range(1, NUDGED_RUNS + 1))
        return compare_output(name, ours, original, in_float64, recording.positions(name), nudged)

    return [check(name, tables) for name, tables in recording.tables().items()]
