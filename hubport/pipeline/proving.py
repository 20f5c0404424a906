"""Running the original beside a converted folder."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hubport.errors import MissingLibraryError, UnprovedError, UsageError
from hubport.manifest import Summary
from hubport.mapping.settings import Settings
from hubport.output import Output
from hubport.parity import memory
from hubport.parity.cpu_retry import Attempt, compare_with_cpu_retry
from hubport.parity.report import Check, Report
from hubport.parity.settings import LABELS
from hubport.pipeline.diagnosing import diagnosed
from hubport.pipeline.failed_folders import check_can_keep
from hubport.pipeline.own_inputs import check_tried, read_texts, trials_for
from hubport.pipeline.room import Room
from hubport.progress import Progress
from hubport.recipe import Recipe
from hubport.reference.process import Worker, start_worker
from hubport.reference.workers.recording import Recording
from hubport.reference.workers.wire import Trial

if TYPE_CHECKING:
    from hubport.reference.workers.devices import Device


class ParityError(UnprovedError):
    """The converted model does not behave like its original. Nothing was written."""

    def __init__(self, model: Summary, report: Report, remedy: str | None = None) -> None:
        failure = report.first_failure
        if report.causes:  # they explain the outputs, which matter more than the tokenizer
            failure = next(c for c in report.checks if not c.passed and c.aspect != "tokenizer")
        cause = f"at {failure.name}: {failure.finding}" if failure else "as nothing was compared"
        lines = [f"parity failed {cause}", *(f"  - {each}" for each in report.causes)]
        super().__init__("\n".join(lines), hint=report.diagnosis or remedy)
        self.model = model
        self.report = report


@dataclass
class Original:
    """The original of a conversion, running."""

    output: Output
    worker: Worker
    progress: Progress
    goes_first: bool = False
    """Whether it must finish before the converted model loads, to save memory."""
    trials: Mapping[str, Trial] = field(default_factory=dict)

    @cached_property
    def recording(self) -> Recording:
        from hubport.parity.loss import with_losses

        recording = Recording.load(self.worker.wait())
        self._report_fallback(recording.fallback, "The original")
        check_tried(self.trials, recording)
        recording.config = self._given_labels() | recording.config
        return with_losses(recording, self.output.conversion.target)

    def _given_labels(self) -> dict[str, Any]:
        """Where the original has no names for its outputs, the folder must have the user's."""
        config = self.output.config
        named = (key for key in LABELS if key in config and config[key].origin != "assumed")
        return {key: config[key].value for key in named}

    def summary(self, report: Report) -> Summary:
        """The model, with what the original disclosed and what the comparison warns of."""
        model, disclosed = self.output.summary(), self.recording.disclosures
        doubts = (
            *self.output.conversion.doubts(disclosed.taken),
            *disclosed.assumptions,
            *_overrides(self.output.conversion.settings, self.recording),
            *report.unproved,
        )
        warnings = (*model.warnings, *report.warnings)
        return model.model_copy(
            update={"unproved": [*dict.fromkeys(doubts)], "warnings": [*dict.fromkeys(warnings)]}
        )

    def judge(
        self, folder: Path, more_checks: Callable[[Recording], list[Check]] = lambda _: []
    ) -> Report:
        """`more_checks` run only if all else passes. A retry on the CPU may replace `recording`."""

        def attempt(device: str) -> Attempt:
            with self.progress.step("Comparing with the original"):
                report, used_gpu = self._compare(folder, device)
            if report.verdict == "passed":
                report = report.with_checks(more_checks(self.recording))
            return Attempt(report, used_gpu)

        report = compare_with_cpu_retry(attempt, self.output.recipe.device, self.progress)
        shown = report.own_inputs if self.output.recipe.publish_texts else []
        return report.model_copy(update={"examples": shown})

    def diagnosed(self, report: Report, folder: Path) -> Report:
        return diagnosed(report, folder, self.output, self.recording, self.progress)

    def _compare(self, folder: Path, requested: str) -> Attempt:
        is_repeat = requested != self.output.recipe.device
        if is_repeat and self.recording.device != "cpu":
            self._record_on_cpu()
        if self.goes_first:
            self.worker.wait()
        from hubport.reference.workers.devices import Device  # late: it imports torch

        library, target = self.output.library, self.output.conversion.target
        comparison = library.comparison(self.output.recipe, self.progress)
        device = Device(requested)
        compare = partial(comparison, folder, target, lambda: self.recording)
        if library.needs_same_device:
            report = self._on_same_device(compare, device)
            used_gpu = report.device != "cpu"
        else:
            report = compare(device)
            used_gpu = device.used_gpu or self.recording.device != "cpu"
        self._report_fallback(device.fallback, "The converted model")
        return Attempt(report, used_gpu)

    def _on_same_device(self, compare: Callable[["Device"], Report], device: "Device") -> Report:
        """If either side leaves the GPU, both run again on the CPU."""
        from hubport.reference.workers.devices import Device

        if self.recording.device == device.name and not self.recording.fallback:
            report = compare(device)
            if self.recording.device == device.name:
                return report
        # Both start afresh: a run that broke off may have changed a model's state.
        self._record_on_cpu()
        return compare(Device("cpu"))

    def _record_on_cpu(self) -> None:
        with run_original(self.output, self.progress, device="cpu") as again:
            self.recording = again.recording

    def _report_fallback(self, fallback: str | None, side: str) -> None:
        if fallback:
            self.progress.notice(f"{side} {fallback}, so it ran on the CPU")


def _overrides(settings: Settings, original: Recording) -> Iterator[str]:
    """Unproved `--set` values. Those that the family knows are proved by the outputs."""
    for key, setting in settings.recorded.items():
        given = f"{key} = {setting.value!r}, which the user set"
        if setting.origin == "user" and key in original.config:
            if original.config[key] != setting.value:
                yield f"{given}: the original has {original.config[key]!r}"
        elif key in settings.unknown_overrides:
            yield f"{given}: the original says nothing of it"


def check_parity_flags(recipe: Recipe) -> None:
    if recipe.publish_texts and not recipe.texts:
        raise UsageError("--publish-texts needs --texts")
    if (recipe.texts or recipe.keep_failed) and not recipe.verify:
        raise UsageError("--texts and --keep-failed are part of parity, which --no-verify skips")
    if recipe.texts and not recipe.texts.is_dir():
        read_texts(recipe.texts)
    if recipe.keep_failed:
        check_can_keep(recipe.keep_failed)


def check_device(requested: str) -> None:
    """Refuse a comparison that cannot run here. Only naming a GPU costs the import of torch."""
    if find_spec("torch") is None:
        raise MissingLibraryError("torch")
    if not requested.startswith("cuda"):
        return
    from hubport.reference.workers.devices import gpu_count, gpu_index

    if gpu_index(requested) >= (count := gpu_count()):
        found = ", ".join(f"cuda:{index}" for index in range(count))
        raise UsageError(
            f"--device {requested}: torch finds {f'only {found}' if found else 'no CUDA device'}",
            hint="--device auto takes a GPU where there is one, and the CPU otherwise",
        )


@contextmanager
def run_original(
    output: Output, progress: Progress, *, device: str | None = None
) -> Iterator[Original]:
    reference, python = output.conversion.reference, output.recipe.reference_python
    if reference is None:
        raise UsageError("a bundle is verified with its class", hint="give --class and --inputs")
    room = Room.find(output)
    if room.spill_bytes is not None:
        progress.notice("The model does not fit in memory, so it runs from disk")
    with trials_for(output) as trials:
        settings = {
            "round_to": output.rounded_to,
            "device": device or output.recipe.device,
            "trials": trials,
            "spill": None if room.spill_bytes is None else memory.spill_folder(),
        }
        reference = replace(reference, request={**reference.request, **settings})
        with start_worker(reference, python=python, progress=progress) as worker:
            yield Original(output, worker, progress, not room.side_by_side, trials)
