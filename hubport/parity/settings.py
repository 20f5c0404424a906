"""A loaded config against what the original says of itself.

Outputs show most settings. These are the rest: what training, padding and a pipeline read.
"""

import dataclasses
import json
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from hubport.parity.findings import Findings
from hubport.parity.report import Check
from hubport.parity.target import Target
from hubport.reference.workers.recording import Recording

VALUE_SHOWN = 60
KEYS_SHOWN = 3
LABELS = ("id2label", "label2id", "problem_type")
"""Outputs that are right to the last digit still mislead under the wrong names."""


def compare_settings(
    name: str, loaded: Any, original: Mapping[str, Any], overridden: Collection[str] = ()
) -> Findings:
    """`loaded` has the settings as attributes. Those that the user has `overridden` may differ."""
    stated = {key: value for key, value in original.items() if key not in overridden}
    if not stated:
        return Findings()
    if "problem_type" in stated and stated["problem_type"] is None:
        stated["problem_type"] = _implied_problem_type(loaded)
    # transformers 5 leaves a generation setting unset where it means the default.
    defaults = getattr(loaded, "_get_default_generation_params", dict)()
    wrong = [
        f"{key} is {ours!r:.{VALUE_SHOWN}}, and the original's is {theirs!r:.{VALUE_SHOWN}}"
        for key, theirs in stated.items()
        if not _agrees(ours := _as_stored(_value_of(loaded, key)), theirs)
        and not (None in (ours, theirs) and key in defaults and defaults[key] in (ours, theirs))
    ]
    detail = "; ".join(wrong[:KEYS_SHOWN]) or f"{len(stated)} values as in the original"
    return Findings([Check(name=name, passed=not wrong, detail=detail)])


def compare_added_keys(
    folder: Path, config_class: Any, target: Target, original: Recording
) -> Findings:
    """Settings of the class that config.json has changed, and that nothing accounts for."""
    if not target.config_keys:  # evidence of version 1 does not list them
        return Findings()
    accounted = {*target.config_keys, *original.config, *LABELS, "dtype", "transformers_version"}
    defaults = {each.name: each.default for each in dataclasses.fields(config_class)}
    findings = Findings()
    for key, value in json.loads((folder / "config.json").read_bytes()).items():
        if key in accounted or key not in defaults or value == _as_stored(defaults[key]):
            continue
        setting = f"{key} = {value!r:.{VALUE_SHOWN}}"
        # The original of another framework has no such setting to contradict it.
        if original.is_same_class or key == "return_dict":
            detail = f"{setting}, which the original does not set"
            findings.checks.append(Check(name="config", passed=False, detail=detail))
        else:
            findings.unproved.append(f"{setting}, of which the original says nothing")
    return findings


def _value_of(loaded: Any, key: str) -> Any:
    value = getattr(loaded, key, None)
    return value or _implied_problem_type(loaded) if key == "problem_type" else value


def _implied_problem_type(config: Any) -> str:
    """What transformers trains for where the config names none, and the labels are classes."""
    return "regression" if config.num_labels == 1 else "single_label_classification"


def _as_stored(value: Any) -> Any:
    """As JSON has it: keys are text, tuples are lists, and a nested config is a mapping."""
    return json.loads(json.dumps(value, default=lambda each: getattr(each, "to_dict", str)()))


def _agrees(ours: Any, theirs: Any) -> bool:
    """A nested config may have more keys than the original states. Labels may not."""
    if isinstance(ours, dict) and isinstance(theirs, dict) and "model_type" in ours:
        return all(_agrees(ours.get(key), value) for key, value in theirs.items())
    return bool(ours == theirs)
