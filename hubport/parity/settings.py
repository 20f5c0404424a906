"""A loaded config against what the original says of itself.

Outputs show most settings. These are the rest: what training, padding and a pipeline read.
"""

import json
from collections.abc import Collection, Mapping
from typing import Any

from hubport.parity.findings import Findings
from hubport.parity.report import Check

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
