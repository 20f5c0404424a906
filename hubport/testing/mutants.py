"""Plants one fault at a time in a proved conversion, and asks whether parity notices it."""

import json
import re
import shutil
from collections.abc import Callable, Iterator
from contextlib import ExitStack, nullcontext
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from random import Random
from typing import Any, Literal
from unittest import mock

from hubport.errors import HubportError
from hubport.mapping.settings import Origin, Settings
from hubport.output import Output
from hubport.parity.findings import Findings
from hubport.parity.report import Report
from hubport.pipeline import converting
from hubport.pipeline.planning import plan
from hubport.pipeline.proving import Original, run_original
from hubport.progress import SILENT
from hubport.recipe import Recipe
from hubport.testing.changes import file_changes, other_value
from hubport.testing.harmless import IN_ANY_FAMILY, Harmless

Outcome = Literal["failed", "unproved", "harmless", "survived", "no change"]


@dataclass(frozen=True)
class Mutant:
    where: Literal["folder", "plan", "--set"]
    place: str
    plant: Callable[[Path], Output | None]
    """Writes the mutant to a new folder. Returns its plan, or None if no file has changed."""
    was: object = None

    def __str__(self) -> str:
        return f"{self.place} in the {self.where}"


class Bench:
    """One checkpoint, converted and proved. Its originals' recordings last as long as `stack`."""

    def __init__(self, source: Path, recipe: Recipe, work: Path, stack: ExitStack) -> None:
        self.source, self.recipe, self.folder = source, recipe, work / "converted"
        self._stack, self._originals = stack, dict[str, Original]()
        # The mutants are judged by the same run of the original as the conversion.
        with mock.patch.object(converting, "run_original", self._run_original):
            try:
                self.manifest = converting.convert(source, self.folder, recipe)
            except HubportError as error:
                raise AssertionError(f"{source.name} does not convert: {error}") from error
        if self.manifest.verdict != "passed":
            raise AssertionError(f"{source.name} converts, but was compared with no original")
        self.output = plan(source, recipe)

    def mutants(self, random: Random) -> Iterator[Mutant]:
        for file in self.manifest.files:
            content = (self.folder / file).read_bytes()
            for place, changed, was in file_changes(file, content, random):
                yield Mutant("folder", place, partial(self._change_file, file, changed), was)
        for key, setting in self.output.config.items():
            if (other := other_value(setting.value)) != setting.value and key != "dtype":
                yield Mutant("plan", f"config.json:/{key}", partial(self._record_wrongly, key))
                yield Mutant("--set", f"config.json:/{key}", partial(self._set, key, other))
        for switch in sorted(self.output.conversion.settings.switches):
            for value in (False, True):
                yield Mutant("--set", f"{switch}={value}", partial(self._set, switch, value))

    def outcome(self, mutant: Mutant, harmless: Harmless) -> Outcome:
        shutil.rmtree(folder := self.folder.with_name("mutant"), ignore_errors=True)
        try:
            if (output := mutant.plant(folder)) is None:
                return "no change"
            with self._run_original(output) as original:
                report = _judge_quickly(original, folder, mutant)
        except HubportError:
            return "failed"
        if report.verdict != "passed":
            return "failed"
        key = mutant.place.rpartition("/")[2].partition("=")[0]
        was_told = mutant.where != "folder" and key in original.recording.disclosures.taken
        if was_told or {*original.summary(report).unproved} - {*self.manifest.model.unproved}:
            return "unproved"
        patterns = [one for each in (*IN_ANY_FAMILY.values(), *harmless.values()) for one in each]
        names = (mutant.place, f"{mutant.place} was {mutant.was!a}")
        is_harmless = any(re.fullmatch(pattern, name) for pattern in patterns for name in names)
        return "harmless" if is_harmless else "survived"

    def write(self, output: Output, folder: Path) -> Output | None:
        folder.mkdir()
        is_unchanged = output.write(folder, SILENT).items() <= self.manifest.files.items()
        return None if is_unchanged else output

    def _change_file(self, file: str, changed: Callable[[], bytes], folder: Path) -> Output:
        (shutil.copytree(self.folder, folder) / file).write_bytes(changed())
        return self.output

    def _record_wrongly(self, key: str, folder: Path) -> Output | None:
        """As the converter's own mistake, so that the reference is told the wrong value too."""
        record = Settings.record

        def wrongly(settings: Settings, origin: Origin, /, **values: Any) -> None:
            wrong = {key: other_value(values[key])} if key in values else {}
            record(settings, origin, **values | wrong)

        try:
            with mock.patch.object(Settings, "record", wrongly):
                output = plan(self.source, self.recipe)
        except Exception as error:  # a converter that trips over its own mistake writes nothing
            raise HubportError(str(error)) from error
        return self.write(output, folder)

    def _set(self, key: str, value: Any, folder: Path) -> Output | None:
        recipe = Recipe(**dict(self.recipe) | {"set": self.recipe.set | {key: value}})
        return self.write(plan(self.source, recipe), folder)

    def _run_original(self, output: Output, *_: object) -> nullcontext[Original]:
        """The original runs again only for a request that it has not answered yet."""
        reference = output.conversion.reference
        request = json.dumps(reference and reference.request, default=str)
        request = re.sub(r"hubport-mirrors-\w+", "", request)  # each plan has its own such folder
        if request not in self._originals:
            self._originals[request] = self._stack.enter_context(run_original(output, SILENT))
        return nullcontext(replace(self._originals[request], output=output))


def _judge_quickly(original: Original, folder: Path, mutant: Mutant) -> Report:
    """Skips the stages after a failure and, for a changed tensor, those that read no weights."""
    needless = ("token ids", "target ids") if re.search(r"\[\d+\]$", mutant.place) else ()
    add_stage = Findings.add_stage

    def add_if_needed(findings: Findings, name: str, *stage: Any) -> None:
        if findings.passed and name not in needless:
            add_stage(findings, name, *stage)

    with mock.patch.object(Findings, "add_stage", add_if_needed):
        return original.judge(folder)
