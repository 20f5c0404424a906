"""The driver of a comparison: it loads the folder, runs the stages and adds up their findings."""

import logging
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Protocol, TypeVar

import transformers

from hubport.location import is_utf8
from hubport.parity.findings import Findings
from hubport.parity.no_code import refuse_code
from hubport.parity.report import Aspect, Report, failing_as
from hubport.parity.target import Target
from hubport.progress import SILENT, Progress
from hubport.reference.workers.devices import Device
from hubport.reference.workers.recording import Recording
from hubport.scratch import scratch_folder


class Loaded(Protocol):
    """A folder that is loaded in its library."""

    def check_loading(self) -> Findings: ...

    def on(self, device: Device, compute: Callable[[], Findings]) -> Findings: ...


Model = TypeVar("Model", bound=Loaded)
Stages = Iterator[tuple[str, Aspect, Callable[[Model, Recording], Findings]]]
"""Each by the name of the check that fails if it raises, and the aspect that it judges."""


def judge(
    load: Callable[[Path, Target], Model],
    stages: Callable[[Model, Recording, Findings], Stages[Model]],
    folder: Path,
    target: Target,
    original: Callable[[], Recording],
    device: Device | None = None,
    *,
    progress: Progress = SILENT,
    only: str | None = None,
) -> Report:
    """The folder is loaded before `original` is waited for, so that both work at once.

    Each stage runs before the next is asked for, so `stages` sees the findings of all before it.
    `only` names the one stage to run.
    """
    device, findings, model = device or Device(), Findings(), None
    with _in_utf8(folder) as folder, quiet_libraries():
        with failing_as("no code", findings.checks, folder):
            refuse_code(folder)
        if findings.about("config").passed:
            progress.detail("loading the model")
            with failing_as("weights", findings.checks, folder):
                model = load(folder, target)
                findings += model.check_loading()
        findings.about("weights")
        progress.detail("waiting for the original")
        recording = original()
        if model:
            for name, aspect, stage in stages(model, recording, findings):
                if only in (None, name):
                    progress.detail(name)
                    run = partial(model.on, device, partial(stage, model, recording))
                    findings.add_stage(name, aspect, run, folder)
    return findings.report(recording, device.name)


@contextmanager
def _in_utf8(folder: Path) -> Iterator[Path]:
    """The folder, or a link to it: the tokenizers library opens only paths in UTF-8."""
    if is_utf8(folder):
        yield folder
        return
    with scratch_folder("hubport-link-") as scratch:
        (link := scratch / "model").symlink_to(folder.absolute())
        yield link


@contextmanager
def quiet_libraries() -> Iterator[None]:
    """Their warnings repeat the report less clearly, or are of probes that are long on purpose."""
    hf, sentence = transformers.utils.logging, logging.getLogger("sentence_transformers")
    verbosity, had_bars, level = hf.get_verbosity(), hf.is_progress_bar_enabled(), sentence.level
    hf.set_verbosity_error()
    hf.disable_progress_bar()
    sentence.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore", category=FutureWarning):
            yield
    finally:
        sentence.setLevel(level)
        hf.set_verbosity(verbosity)
        if had_bars:
            hf.enable_progress_bar()
