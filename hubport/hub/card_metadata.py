"""The card's front matter, from what the author gave."""

import re
from collections.abc import Mapping
from typing import Any

from hubport.errors import UsageError
from hubport.location import HUB_ID

_REPO = rf"{HUB_ID.pattern}|\w[\w.-]*", "a Hub repo such as org/name"
_FORMS = {
    "license": (r"[a-z0-9][a-z0-9.+-]*", "a Hub licence identifier such as mit or apache-2.0"),
    "license_name": (r"[a-z0-9.-]+", "a name in lower case without spaces, such as acme-1.0"),
    "license_link": (r"https://\S+|LICENSE(\.\w+)?", "an https URL, or the repo's LICENSE file"),
    "language": (r"[a-z]{2,3}|code|multilingual", "an ISO 639 code in lower case, or multilingual"),
    "tags": (r"\S.{0,99}", "a tag of one line and at most 100 characters"),
    "pipeline_tag": (r"[a-z0-9]+(-[a-z0-9]+)*", "a Hub pipeline tag such as summarization"),
    "base_model": _REPO,
    "datasets": _REPO,
    "collection": (HUB_ID.pattern, "a collection's slug, as in its URL: org/name-0123abcd"),
}


def check_forms(given: Mapping[str, Any]) -> None:
    for key, (pattern, expected) in _FORMS.items():
        values = given.get(key, [])
        for value in values if isinstance(values, list) else [values]:
            if not re.fullmatch(pattern, str(value)):
                flag = f"--{key} " if key in ("license", "language") else f"--card {key}="
                raise UsageError(f"{flag}{value!r} is not {expected}")


def front_matter(given: Mapping[str, Any], name: str, task: str | None) -> dict[str, Any]:
    """`given` is `CardOptions.given()`, and `name` what the results call the model."""
    metadata = {key: value for key, value in given.items() if key not in ("results", "collection")}
    if "license_name" in given:
        metadata.setdefault("license", "other")
    if widget := given.get("widget"):
        metadata["widget"] = [{"text": each} if isinstance(each, str) else each for each in widget]
    if results := given.get("results"):
        metadata["model-index"] = _model_index(results, name, given.get("pipeline_tag") or task)
    return metadata


def _model_index(results: list[dict[str, Any]], name: str, task: str | None) -> Any:
    from huggingface_hub.repocard_data import EvalResult, eval_results_to_model_index

    evaluations = [
        EvalResult(
            task_type=task or "other",
            dataset_type=each["dataset"],
            dataset_name=each["dataset"],
            dataset_config=each.get("config"),
            dataset_split=each.get("split"),
            metric_type=each["metric"],
            metric_value=each["value"],
        )
        for each in results
    ]
    return eval_results_to_model_index(name, evaluations)
