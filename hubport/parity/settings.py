"""A loaded config against what the original says of itself.

Outputs show most settings. These are the rest: what training, padding and a pipeline read.
"""

import dataclasses
import json
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from hubport import private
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
    defaults, wrong = _meanings_of_unset(loaded), []
    for key, theirs in stated.items():
        ours = _as_stored(getattr(loaded, key, None))
        if not _agrees(*(defaults.get(key) if each is None else each for each in (ours, theirs))):
            shown = f"{ours!r:.{VALUE_SHOWN}}, and the original's is {theirs!r:.{VALUE_SHOWN}}"
            wrong.append(f"{key} is {shown}")
    detail = "; ".join(wrong[:KEYS_SHOWN]) or f"{len(stated)} values as in the original"
    return Findings.of(name, not wrong, detail)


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


def compare_tying(folder: Path, module: Any) -> Findings:
    """transformers 5 leaves two layers apart if their weights differ, whatever config.json says."""
    if not json.loads((folder / "config.json").read_bytes()).get("tie_word_embeddings"):
        return Findings()
    weight = module.get_parameter_or_buffer
    for name, source in module.get_expanded_tied_weights_keys(all_submodels=True).items():
        if weight(name) is not weight(source):
            doubt = f"tie_word_embeddings = true, by which transformers 4 would overwrite {name}"
            return Findings(unproved=[doubt])
    return Findings()


def _meanings_of_unset(loaded: Any) -> dict[str, Any]:
    """What transformers takes a setting to be where a config or generation config has None."""
    if hasattr(loaded, "num_labels"):
        is_single = loaded.num_labels == 1
        return {"problem_type": "regression" if is_single else "single_label_classification"}
    return private.generation_defaults(loaded) if hasattr(loaded, "num_beams") else {}


def _as_stored(value: Any) -> Any:
    """As JSON has it: keys are text, tuples are lists, and a nested config is a mapping."""
    return json.loads(json.dumps(value, default=lambda each: getattr(each, "to_dict", str)()))


def _agrees(ours: Any, theirs: Any) -> bool:
    """A nested config may have more keys than the original states. Labels may not."""
    if isinstance(ours, dict) and isinstance(theirs, dict) and "model_type" in ours:
        return all(_agrees(ours.get(key), value) for key, value in theirs.items())
    return bool(ours == theirs)
