"""`hubport map`: what the search for `--as` finds, as a mapping file."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from textwrap import indent

from hubport.conversion.mapping_file import mapping_text, with_mapping
from hubport.errors import SourceError, UsageError
from hubport.location import Location
from hubport.pipeline.planning import pull_companions
from hubport.progress import SILENT, Progress
from hubport.pull import pull
from hubport.recipe import Recipe
from hubport.registry import open_search
from hubport.search.layout import Match


@dataclass(frozen=True)
class DraftedMapping:
    renamed: int
    doubts: list[str]
    refusal: str | None
    """Why the checkpoint is refused even so, if there is no doubt left."""


def draft_mapping(
    source: Location, output: Location, recipe: Recipe, *, progress: Progress = SILENT
) -> DraftedMapping:
    """Write a new file for `Recipe.mapping`. What is in doubt stands in it as comments."""
    if Path(output).exists():
        raise UsageError(f"{output} exists", hint="remove it, or name another --output")
    with with_mapping(recipe) as whole:
        if (name := whole.as_family) is None:
            raise UsageError("map needs --as FAMILY", hint="`hubport families` lists them")
        path = pull(source, sha256=whole.sha256, progress=progress).path
        companions = pull_companions(whole, progress)
        with progress.step("Matching the tensors"):
            search = open_search(path, whole, *companions)
            family = search.family_called(name)
            match = search.match(family)
    refusal = None
    if not match.doubts:
        try:
            search.plan_matched(family, match)
        except SourceError as error:
            refusal = str(error)

    edits = search.draft.edits
    found = {old: new for old, new in match.names.items() if old != new}
    renames = dict(sorted(found.items(), key=lambda pair: pair[1])) or dict(edits.renames)
    content = {**(edits.file or {}), "extends": name, "rename": renames}
    content |= {"drop": list(edits.drops), "set": whole.set}
    header = [f"Drafted by `hubport map`, which matched the tensors by {match.evidence}."]
    header += [f"The checkpoint is still refused: {refusal}"] if refusal else []
    doubts = "\n".join(_doubts(match))
    if doubts and not renames:
        header += ["", "rename:", indent(doubts, "  ")]
    _write(Path(output), mapping_text(content, header, {next(iter(renames), ""): doubts}))
    return DraftedMapping(len(renames), list(map(str, match.doubts)), refusal)


def _doubts(match: Match) -> Iterator[str]:
    for doubt in match.doubts:
        yield f"# Doubt: {doubt.question}? Correct these guesses, and take off their #."
        yield from (f"{json.dumps(old)}: {new}" for old, new in doubt.guesses.items())


def _write(path: Path, text: str) -> None:
    try:
        path.write_text(text, encoding="utf-8")
    except OSError as error:
        raise UsageError(f"cannot write {path}: {error.strerror}") from error
