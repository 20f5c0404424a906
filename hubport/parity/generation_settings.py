"""Settings that a generation config has and the original has not.

A few searches may never meet the token that such a setting bars, or the length at which it acts.
"""

from typing import Any

from transformers import GenerationConfig

from hubport import private
from hubport.parity.converted import ConvertedModel
from hubport.parity.findings import Findings
from hubport.parity.report import Check
from hubport.parity.settings import KEYS_SHOWN, VALUE_SHOWN
from hubport.reference.workers.recording import Recording

_WITHOUT_EFFECT_ON_TOKENS = ("use_cache", "transformers_version", "_from_model_config")


def compare_unstated(model: ConvertedModel, recording: Recording) -> Findings:
    """A fault fails the generation. Where there is none, the searches speak for it."""
    search = next((each for each in recording.searches if each.barred is not None), None)
    if search is None:
        return Findings()
    settings: dict[str, Any] = model.module.generation_config.to_diff_dict()
    suppressed = settings.pop("suppress_tokens", None) or []
    defaults = private.generation_defaults(GenerationConfig)
    known = {*recording.generation_config, *_WITHOUT_EFFECT_ON_TOKENS}
    faults = [
        f"{key} is {value!r:.{VALUE_SHOWN}}, and the original has no such setting"
        for key, value in settings.items()
        if key not in known and value != defaults.get(key)
    ]
    # Ids past the original's must be barred too, which the searches see in their scores.
    barred = sorted({each for each in suppressed if not search.outputs or each < search.outputs})
    if barred != search.barred:
        faults.append(
            f"suppress_tokens has {barred!r:.{VALUE_SHOWN}}, and the original bars {search.barred}"
        )
    failed = Check(name=search.name, passed=False, detail="; ".join(faults[:KEYS_SHOWN]))
    return Findings([failed] if faults else [])
