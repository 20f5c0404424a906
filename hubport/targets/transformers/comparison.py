"""The proof in order: the folder loads, its inputs are equal, and all that it computes agrees."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from functools import cache, partial
from typing import Any

from hubport.formats.tensor import Array
from hubport.parity import adapters, dtypes, generation_defaults, own_inputs, uncorrected
from hubport.parity.converted import ConvertedModel
from hubport.parity.embeddings import compare_checksums, compare_embeddings
from hubport.parity.findings import Findings
from hubport.parity.generation import Replay, compare_generation
from hubport.parity.judge import Stages, judge
from hubport.parity.loss import compare_loss
from hubport.parity.outputs import Tables, compare_output, in_doubt, label_of
from hubport.parity.processors import compare_processor
from hubport.parity.reloading import compare_reloaded
from hubport.parity.report import Check
from hubport.parity.rounding import NUDGED_RUNS
from hubport.parity.settings import LABELS, compare_added_keys, compare_settings, compare_tying
from hubport.parity.speech import PRECISION, SpeechComparison
from hubport.parity.token_ids import compare_ids
from hubport.parity.vocabulary import compare_vocabulary
from hubport.recipe import Recipe
from hubport.reference.workers.recording import Recording
from hubport.targets.library import Compare
from hubport.targets.transformers.results import Results


def _input_stages(recording: Recording) -> Stages[ConvertedModel]:
    if recording.probes:
        yield "token ids", "tokenizer", _compare_tokenizer
    if recording.target_probes:
        yield "target ids", "tokenizer", _compare_target_tokenizer
    if recording.images or recording.sounds:
        yield "processor", "processor", lambda m, r: compare_processor(m.folder, r)
    if recording.speech:
        yield "waveforms", "processor", lambda m, r: SpeechComparison(m, r).compare_waveforms()


def _stages(
    model: ConvertedModel, recording: Recording, so_far: Findings
) -> Stages[ConvertedModel]:
    yield from _input_stages(recording)
    yield "outputs", "weights", _compare_outputs
    yield "embedding tables", "weights", lambda m, r: compare_embeddings(m.module, r.embeddings)
    yield "layer tensors", "weights", lambda m, r: compare_checksums(m.module, r.checksums)
    yield "config", "config", _compare_config
    yield "generation config", "generation", _compare_generation_config

    # These are slow, and a model that is wrong already would only fail them for the same cause.
    # An audit owes generation a verdict of its own wherever the weights are right.
    if so_far.passed or (model.target.is_audit and so_far.hold_for("weights")):
        yield "generation", "generation", compare_generation
    if recording.format_version == 1:
        return
    # With every output right, what these find lies in the config.
    for name, stage in (
        (dtypes.NAME, _compare_own_dtype),
        ("loss", compare_loss),
        ("save and reload", compare_reloaded),
        (uncorrected.NAME, uncorrected.measure),
    ):
        if so_far.passed:
            yield name, "config", stage
    if recording.trials:
        yield own_inputs.NAME, "weights", partial(own_inputs.compare_trials, _compare_trial)
    if recording.adapters and so_far.passed:
        yield adapters.NAME, "weights", adapters.compare_adapters


compare = partial(judge, ConvertedModel, _stages)


def comparison_for(_: Recipe, **options: Any) -> Compare:
    return partial(compare, **options)


def _compare_trial(model: ConvertedModel, name: str, trial: Recording) -> Findings:
    findings = Findings()
    if trial.probes and not (trial.speech or trial.sounds or trial.images):
        ids = compare_ids("token ids", model.tokenizer, trial.probes, model.target.aliases)
        findings += ids.about("tokenizer")
    findings += compare_processor(model.folder, trial).about("processor")
    if trial.speech:
        findings += SpeechComparison(model, trial).compare_waveforms().about("processor")
    findings += _compare_outputs(model, trial).about("weights")
    replays = [Replay(model, trial, search) for search in trial.searches]
    for replay in replays:
        findings += replay.compare().about("generation")
    findings.own_inputs = list(Results(model, trial, replays).examples(name))
    return findings


def _compare_tokenizer(model: ConvertedModel, recording: Recording) -> Findings:
    tokenizer, aliases = model.tokenizer, model.target.aliases
    findings = compare_ids("token ids", tokenizer, recording.probes, aliases)
    findings.coverage["texts"] = len(recording.probes)
    if recording.vocabulary:
        findings += compare_vocabulary(tokenizer, recording.vocabulary, aliases)
    return findings


def _compare_target_tokenizer(model: ConvertedModel, recording: Recording) -> Findings:
    tokenizer, aliases = model.load_target_tokenizer()
    findings = compare_ids("target ids", tokenizer, recording.target_probes, aliases)
    if recording.target_vocabulary:
        whole = compare_vocabulary(tokenizer, recording.target_vocabulary, aliases)
        whole.checks = [c.model_copy(update={"name": f"target {c.name}"}) for c in whole.checks]
        findings += whole
    return findings


def _compare_outputs(model: ConvertedModel, recording: Recording) -> Findings:
    if not recording.speech:
        inputs = [model.inputs_of(batch, recording) for batch in recording.batches]
        return _compare_on(inputs, model, recording, "float32")
    inputs = [batch.inputs for batch in recording.batches]
    findings = _compare_on(inputs, model, recording, PRECISION)
    findings += SpeechComparison(model, recording).compare_results()
    return findings


def _positions(recording: Recording) -> Counter[str]:
    """Of the longest text or sound, counted over encoder and decoder."""
    longest: Counter[str] = Counter()
    for batch in recording.batches:
        for name, output in batch.outputs.items():
            if (stack := re.match(r"(\w*)hidden_state", name)) and len(output.shape) == 3:
                longest |= Counter({stack[1].removesuffix("last_"): output.shape[1]})
    return Counter(positions=longest.total())


def _compare_config(model: ConvertedModel, recording: Recording) -> Findings:
    module, overridden = model.module, model.target.overridden
    labels = {key: value for key, value in recording.config.items() if key in LABELS}
    others = {key: value for key, value in recording.config.items() if key not in LABELS}
    findings = compare_settings("labels", module.config, labels, overridden)
    findings += compare_settings("config", module.config, others, overridden)
    findings += compare_added_keys(model.folder, type(module.config), model.target, recording)
    findings += compare_tying(model.folder, module)
    return findings


def _compare_generation_config(model: ConvertedModel, recording: Recording) -> Findings:
    loaded, stated = getattr(model.module, "generation_config", None), recording.generation_config
    findings = compare_settings("generation config", loaded, stated, model.target.overridden)
    findings += generation_defaults.compare(model, recording)
    return findings


def _compare_own_dtype(model: ConvertedModel, recording: Recording) -> Findings:
    def outputs() -> Iterator[tuple[str, Array, Array]]:
        as_loaded, dtype = model.in_own_dtype(), str(model.own_dtype).removeprefix("torch.")
        for batch in recording.batches:
            computed = as_loaded.run(model.inputs_of(batch, recording), batch.outputs, dtype)
            for name, ours in computed.items():
                yield f"{label_of(name)} gives", ours, batch.outputs[name].values

    moved, remedy = "the outputs by up to {:.1e} of their scale", "dtype=torch.float32"
    return dtypes.compare_own_dtype(model.own_dtype, model.target, outputs(), moved, remedy)


def _compare_on(
    inputs: list[dict[str, Array]], model: ConvertedModel, recording: Recording, precision: str
) -> Findings:
    @cache
    def computed(number: int, dtype: str, nudge: int) -> Mapping[str, Array]:
        return model.run(inputs[number], recording.batches[number].outputs, dtype, nudge)

    def check(name: str) -> Check:
        original = recording.outputs(name)
        numbers = [n for n, batch in enumerate(recording.batches) if name in batch.outputs]
        ours = [computed(n, precision, 0)[name] for n in numbers]

        def again(dtype: str, nudge: int = 0) -> Tables:
            """Only a batch with a position in doubt runs again, but all of it.

            Experts may be routed by the whole batch, and a re-check must draw the same nudges.
            """
            batches = zip(numbers, ours, in_doubt(ours, original), strict=True)
            return [computed(n, dtype, nudge)[name] if is_in else t for n, t, is_in in batches]

        in_float64 = partial(again, "float64")
        nudged = (again(precision, seed) for seed in range(1, NUDGED_RUNS + 1))
        return compare_output(name, ours, original, in_float64, nudged)

    return Findings([check(name) for name in recording.tables()], coverage=_positions(recording))
