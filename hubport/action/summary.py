"""The job summary, in the words of the model card."""

from collections.abc import Iterable, Mapping
from typing import Any

from jinja2 import ChoiceLoader, PackageLoader

from hubport.hub.markdown import environment, single_spaced
from hubport.manifest import Summary
from hubport.parity.report import Report

Result = Mapping[str, Any]
"""What `--json` says of one model, with its `repo`."""


def render_summary(results: Iterable[Result]) -> str:
    loader = ChoiceLoader([PackageLoader("hubport.action", "."), PackageLoader("hubport.hub")])
    template = environment().overlay(loader=loader).get_template("summary.md.jinja")
    sections = (
        template.render(
            result=result,
            model=result.get("model") and Summary.model_validate(result["model"]),
            parity=result.get("parity") and Report.model_validate(result["parity"]),
        )
        for result in results
    )
    return single_spaced("\n".join(sections))
