"""Why a folder's outputs are not the original's.

The original only shows that they differ. So hubport writes what it would make of the checkpoint
unaided. If those outputs are right, all that sets the folder apart from it is a suspect.
"""

import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hubport.errors import HubportError
from hubport.output import Output
from hubport.parity.report import Check, Report
from hubport.parity.settings import VALUE_SHOWN
from hubport.parity.target import Target
from hubport.parity.tensor_faults import tensor_faults
from hubport.progress import SILENT, Progress
from hubport.reference.workers.recording import Recording
from hubport.scratch import scratch_folder
from hubport.sources.weight_files import read_saved_weights

CONFIG = "config.json"
KEYS_TRIED = 8
TENSORS_SHOWN = 6
_BOOKKEEPING = {"architectures", "dtype", "torch_dtype", "transformers_version", "_name_or_path"}


def diagnosed(
    report: Report, folder: Path, output: Output, recording: Recording, progress: Progress
) -> Report:
    """`report` with its `causes`. `output` is the plan by which the folder was judged."""
    if report.verdicts.get("weights") != "failed" or "model_type" not in output.config:
        return report
    with progress.step("Looking for the cause"), scratch_folder("hubport-unaided-") as scratch:
        unaided = output
        with suppress(HubportError):  # it may need the user's help to convert at all
            unaided = output.unaided()
        (right := scratch / "model").mkdir()
        search = _Search(folder, right, unaided, output.conversion.target, recording)
        # The verdict stands without a diagnosis, and a broken folder may fail in any way.
        with suppress(Exception):
            if explained := search.explain(report):
                return explained
    return report.model_copy(update={"causes": list(_suspects(output))})


@dataclass(frozen=True)
class _Search:
    folder: Path
    right: Path
    unaided: Output
    target: Target
    recording: Recording

    def explain(self, report: Report) -> Report | None:
        from hubport.parity.judge import quiet_libraries

        tensors = tensor_faults(read_saved_weights(self.folder), self.unaided.tensors)
        self.unaided.write(self.right, SILENT)
        with quiet_libraries():
            keys = self._differing_keys()
            if not (tensors or keys) or not self._is_right():
                return None
            at_fault = [] if "model_type" in keys else self._keys_at_fault(keys)
            block = self._first_block(report)
        causes = [f"{_described(key, *keys[key])}, which changes the outputs" for key in at_fault]
        causes += tensors[:TENSORS_SHOWN]
        if more := len(tensors[TENSORS_SHOWN:]):
            causes.append(f"{more:,} more tensors differ")
        causes += [_described(key, *keys[key]) for key in keys if key not in at_fault][:KEYS_TRIED]
        checks = report.checks
        if at_fault and not tensors:
            checks = [*map(_blaming_config, checks)]
        return report.model_copy(update={"causes": [*causes, *block], "checks": checks})

    def _is_right(self) -> bool:
        from hubport.reference.workers.devices import Device

        compare = self.unaided.library.comparison(self.unaided.recipe, only="outputs")
        return (
            compare(self.right, self.target, lambda: self.recording, Device()).verdict == "passed"
        )

    def _differing_keys(self) -> dict[str, tuple[Any, Any]]:
        """The folder's value and the right one, as loaded: a key that is left out has a default."""
        from transformers import AutoConfig

        from hubport.parity.no_code import AS_DATA

        folders = self.folder, self.right
        stated = {key for each in folders for key in json.loads((each / CONFIG).read_bytes())}
        ours, theirs = (AutoConfig.from_pretrained(each, **AS_DATA).to_dict() for each in folders)
        if ours["model_type"] != theirs["model_type"]:
            stated = {"model_type"}
        keys = sorted(stated & ours.keys() & theirs.keys() - _BOOKKEEPING)
        return {key: (ours[key], theirs[key]) for key in keys if ours[key] != theirs[key]}

    def _keys_at_fault(self, keys: dict[str, tuple[Any, Any]]) -> list[str]:
        """Those with which the right model goes wrong, each tried alone. Dropout never does."""
        path, at_fault = self.right / CONFIG, []
        config = path.read_bytes()
        for key in [key for key in keys if "drop" not in key][:KEYS_TRIED]:
            path.write_text(json.dumps(json.loads(config) | {key: keys[key][0]}), encoding="utf-8")
            at_fault += [] if self._is_right() else [key]
        path.write_bytes(config)
        return at_fault

    def _first_block(self, report: Report) -> list[str]:
        from hubport.parity.blocks import first_differing_block

        layer = next((c.name for c in report.checks if not c.passed and c.error is not None), None)
        if layer and self.unaided.library.has_blocks:
            block = first_differing_block(self.folder, self.right, self.target, self.recording)
            return [f"the difference at {layer} starts in {block}"] if block else []
        return []


def _described(key: str, ours: Any, theirs: Any) -> str:
    return f"{key} is {ours!r:.{VALUE_SHOWN}}, and the original's is {theirs!r:.{VALUE_SHOWN}}"


def _blaming_config(check: Check) -> Check:
    is_output = check.aspect == "weights" and check.error is not None and not check.passed
    return check.model_copy(update={"aspect": "config"}) if is_output else check


def _suspects(output: Output) -> Iterator[str]:
    """Where no conversion is right, all that neither the checkpoint nor its architecture says."""
    for key, setting in output.conversion.settings.recorded.items():
        if setting.origin in ("assumed", "user"):
            how = "was only assumed" if setting.origin == "assumed" else "was given"
            yield f"{key} = {setting.value!r:.{VALUE_SHOWN}} {how}, and may be wrong"
    for edit in output.conversion.edits.described:
        yield f"this edit may be wrong: {edit}"
