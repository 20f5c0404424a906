"""The user's own inputs, compared like the probes. The one check that results quotes none."""

from collections.abc import Callable
from typing import TypeVar

from hubport.parity.findings import Findings
from hubport.parity.report import Check
from hubport.reference.workers.recording import Recording

NAME = "own inputs"

Model = TypeVar("Model")


def compare_trials(
    compare: Callable[[Model, str, Recording], Findings], model: Model, recording: Recording
) -> Findings:
    found = Findings()
    for name, trial in recording.trials.items():
        found += compare(model, name, trial)
    total, agreeing = len(found.own_inputs), sum(each.agrees for each in found.own_inputs)
    findings, detail = Findings(own_inputs=found.own_inputs), f"{agreeing} of {total} agree"
    failure = next((check for check in found.checks if not check.passed), None)
    if failure:
        detail += f"; the first check to fail is that of the {failure.name}"
    elif agreeing < total:
        findings.warnings.append(
            f"On {total - agreeing} of the author's own {total} inputs, the result is not the "
            "original's, because of a tie or of how transformers scores beams."
        )
    aspect = failure.aspect if failure else None
    findings.checks.append(Check(name=NAME, passed=not failure, detail=detail, aspect=aspect))
    return findings
