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


def compare_settings(
    name: str, loaded: Any, original: Mapping[str, Any], overridden: Collection[str] = ()
) -> Findings:
    """`loaded` has the settings as attributes. Those that the user has `overridden` may differ."""
    stated = {key: value for key, value in original.items() if key not in overridden}
    if not stated:
        return Findings()
    wrong = [
        f"{key} is {ours!r:.{VALUE_SHOWN}}, and the original's is {theirs!r:.{VALUE_SHOWN}}"
        for key, theirs in stated.items()
        if not _agrees(ours := _as_stored(getattr(loaded, key, None)), theirs)
    ]
    detail = "; ".join(wrong[:KEYS_SHOWN]) or f"{len(stated)} values as in the original"
    return Findings([Check(name=name, passed=not wrong, detail=detail)])


def _as_stored(value: Any) -> Any:
    """As JSON has it: keys are text, tuples are lists, and a nested config is a mapping."""
    return json.loads(json.dumps(value, default=lambda each: getattr(each, "to_dict", str)()))


def _agrees(ours: Any, theirs: Any) -> bool:
    """A nested config may have more keys than the original states. Labels may not."""
    if isinstance(ours, dict) and isinstance(theirs, dict) and "model_type" in ours:
        return all(_agrees(ours.get(key), value) for key, value in theirs.items())
    return bool(ours == theirs)
