"""The files that `hubport init` writes."""

import json
import re
from collections.abc import Iterator
from importlib.resources import files
from pathlib import Path
from typing import cast

import yaml

from hubport.document import Item
from hubport.errors import UsageError
from hubport.manifest import Summary
from hubport.project import VERSION
from hubport.recipe import Recipe, flag_name
from hubport.targets import LIBRARIES
from hubport.tokenization.text import read_text

ACTION_PLACEHOLDER = "OWNER/hubport@REF"
REPO_PLACEHOLDER = "<org>/<model>"
"""Not a valid name, so that nothing is ever published to it."""
EXAMPLE_SOURCE = "release:checkpoint.tar.gz"

_ACTION = re.compile(r"[\w.-]+/[\w.-]+@[\w./+-]+", re.ASCII)
_RELEASE, _SWEEP = "hubport-release.yml", "hubport-sweep.yml"


def workflows(
    action: str = ACTION_PLACEHOLDER, *, one_job: bool = False, sweep: bool = False
) -> dict[Path, str]:
    if not _ACTION.fullmatch(action):
        raise UsageError(f"--action {action} does not read as OWNER/REPO@REF")
    package = files("hubport.project")
    texts = {each.name: each.read_text("utf-8") for each in (package / "workflows").iterdir()}
    if not sweep:
        del texts[_SWEEP]
    if one_job:
        up_to_convert = texts[_RELEASE].partition("  convert:\n")[0]
        texts[_RELEASE] = up_to_convert + (package / "one-job.yml").read_text("utf-8")
    return {
        Path(".github/workflows", name): text.replace(ACTION_PLACEHOLDER, action)
        for name, text in sorted(texts.items())
    }


def _entry(repo: str, source: str, recipe: Recipe, model: Summary | None) -> list[str]:
    """What the user gave is written as options, and what hubport found as comments."""
    options = {"from": source}
    for name, value in recipe.model_dump(mode="json", exclude_defaults=True).items():
        if name == "verify":
            name, value = "no-verify", True
        options[flag_name(name)] = value
    lines = yaml.safe_dump(options, sort_keys=False, allow_unicode=True).split("\n")[:-1]
    lines += map(_comment, _remarks(recipe, model))
    return [f"{repo}:", *(f"  {line}" for line in lines)]


def project_file(repo: str, source: str, recipe: Recipe, model: Summary | None) -> str:
    entry = _entry(repo, source, recipe, model)
    return "\n".join([f"version: {VERSION}", "", "models:", *(f"  {line}" for line in entry), ""])


def add_entry(path: Path, repo: str, source: str, recipe: Recipe, model: Summary | None) -> None:
    """As the last of the file's models. Every line that is there stays as it is."""
    text, top = read_text(path), Item.read(path).mapping()
    lines, models = text.split("\n")[:-1], top.get("models")
    if models is None:
        lines, end, indent = [*lines, "", "models:"], len(lines) + 2, 2
    else:
        is_block = models.is_mapping and not cast(yaml.MappingNode, models.node).flow_style
        if not (is_block or models.node.value == ""):
            raise models.mistake("the models are written in brackets", hint="add the model by hand")
        end = min(
            (each.line - 1 for each in top.values() if each.line > models.line), default=len(lines)
        )
        while not lines[end - 1].strip() or lines[end - 1].startswith("#"):  # of the next key
            end -= 1
        indent = models.node.start_mark.column if is_block else 2
    lines[end:end] = (" " * indent + line for line in _entry(repo, source, recipe, model))
    newline = "\r\n" if b"\r\n" in path.read_bytes() else "\n"
    path.write_text("\n".join([*lines, ""]), encoding="utf-8", newline=newline)


def create(path: Path, text: str) -> bool:
    """Write `path` unless something is there, and say whether it was written."""
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        with path.open("x", encoding="utf-8") as file:
            file.write(text)
    except FileExistsError:
        return False
    return True


def _remarks(recipe: Recipe, model: Summary | None) -> Iterator[str]:
    if not recipe.card.license:
        yield "license: the Hub's identifier of the licence that the weights are under"
    if model is None:
        return
    if "--class" in LIBRARIES[model.library].flags and not recipe.model_class:
        yield "class: module:Class, without which a bundle is unverified"
        yield "requirements: what that class needs"
    task = f" for {model.task}" if model.task else ""
    yield f"Found: {model.origin}, which becomes {model.architecture}{task}."
    for key, value in model.assumed.items():
        yield f"Assumed: {key} = {json.dumps(value)}. `set` overrides it."
    for warning in model.warnings:
        yield f"Warning: {warning}"
    for item in model.unproved:
        yield f"Unproved: {item}"


def _comment(text: str) -> str:
    """Names come from the checkpoint, and a line break in one would end the comment."""
    return "# " + "".join(c if c.isprintable() else " " for c in text)
