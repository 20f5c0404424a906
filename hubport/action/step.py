"""The Action's main step: runs the command, and reports its result to the runner."""

import json
import os
import re
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path
from tempfile import mkdtemp
from typing import Any

from jinja2 import ChoiceLoader, PackageLoader

from hubport.action import runner
from hubport.action.inputs import Inputs
from hubport.action.lfs import fetch_lfs_files
from hubport.errors import HubportError, UsageError
from hubport.hub.markdown import ENVIRONMENT, single_spaced
from hubport.manifest import Summary
from hubport.parity.report import Report

_WORST_FIRST = ("failed", "", "unverified", "passed")
Result = Mapping[str, Any]
"""What `--json` says of one model, with its `repo`."""


def main() -> int:
    inputs = Inputs.read()
    try:
        status, document = _run(inputs)
    except HubportError as error:
        status, document = error.exit_status, _failure(error.message, error.hint)
    report(inputs, document)
    return status


def report(inputs: Inputs, document: dict[str, Any]) -> None:
    # GitHub fails a job whose matrix is empty. Without the output, a workflow skips that job.
    if matrix := document.get("include"):
        runner.set_outputs({"matrix": json.dumps({"include": matrix})})
    if "include" in document and document.keys().isdisjoint(("models", "error")):
        return
    results = document.get("models") or [{"repo": inputs.model or "hubport", **document}]
    for result in results:
        _annotate(result)
    runner.set_outputs(_outputs(results))
    try:
        runner.set_summary(summary := _summary(results))
        runner.set_outputs(_artifact(inputs, summary, document))
    except Exception as error:  # the pull request is open already, so this must not fail the job
        runner.annotate("warning", "hubport", f"The report could not be written: {error}")


def _run(inputs: Inputs) -> tuple[int, dict[str, Any]]:
    command = [sys.executable, "-P", "-m", "hubport", *inputs.arguments()]
    environment = inputs.environment()
    # The command's stderr goes to our stdout, to stay between the two markers of `plain_log`.
    with runner.plain_log():
        fetch_lfs_files(inputs, environment)
        run = subprocess.run(command, env=environment, stdout=subprocess.PIPE, stderr=1)
    try:
        document = json.loads(run.stdout)
    except ValueError:
        message = f"hubport ended with status {run.returncode} and no result"
        hint = "it may have run out of memory" if run.returncode < 0 else "the log says why"
        return max(run.returncode, 1), _failure(message, hint)
    if document == {"include": []} and inputs.command == "list":
        raise UsageError(f"{inputs.config or 'hubport.yaml'} lists no models")
    return run.returncode, document


def _failure(message: str, hint: str | None) -> dict[str, Any]:
    return {"error": {"message": message, "hint": hint}}


def _annotate(result: Result) -> None:
    if error := result.get("error"):
        text = "\n".join(filter(None, [error["message"], error["hint"]]))
        runner.annotate("error", result["repo"], text)
    elif result.get("state") == "unreleased":
        runner.annotate("notice", result["repo"], result["message"])
    elif result.get("verdict") == "unverified":
        runner.annotate("warning", result["repo"], "The model was not compared with its original.")
    for warning in result.get("warnings", ()):
        runner.annotate("warning", result["repo"], warning)


def _outputs(results: list[Result]) -> dict[str, str]:
    def each(key: str) -> str:
        return "\n".join(result[key] for result in results if result.get(key))

    verdict = min((result.get("verdict", "") for result in results), key=_WORST_FIRST.index)
    return {"verdict": verdict, "pr-url": each("pr_url"), "commit": each("commit")}


def _summary(results: list[Result]) -> str:
    """The job summary, in the words of the model card."""
    loader = ChoiceLoader([PackageLoader("hubport.action", "."), PackageLoader("hubport.hub")])
    template = ENVIRONMENT.overlay(loader=loader).get_template("summary.md.jinja")
    sections = (
        template.render(
            result=result,
            model=result.get("model") and Summary.model_validate(result["model"]),
            parity=result.get("parity") and Report.model_validate(result["parity"]),
        )
        for result in results
    )
    return single_spaced("\n".join(sections))


def _artifact(inputs: Inputs, summary: str, document: dict[str, Any]) -> dict[str, str]:
    folder = Path(mkdtemp(prefix="hubport-report.", dir=os.environ["RUNNER_TEMP"]))
    (folder / "report.md").write_text(summary, encoding="utf-8", errors="replace")
    (folder / "report.json").write_text(json.dumps(document, indent=2))
    name = "-".join(["hubport-report", inputs.command, *inputs.model.split()[:1]])
    return {"report": str(folder), "report-name": re.sub(r"[^\w.-]", "--", name)}
