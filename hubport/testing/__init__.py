"""The conformance test that every family passes, built-in or plug-in. It needs no test runner."""

import re
from contextlib import ExitStack, chdir, redirect_stdout
from dataclasses import dataclass
from io import StringIO
from pathlib import Path
from random import Random

import numpy as np

from hubport.manifest import CARD_NAME, Manifest
from hubport.pipeline.planning import DEFAULT_RECIPE
from hubport.pipeline.verifying import verify
from hubport.recipe import Recipe
from hubport.testing.harmless import Harmless
from hubport.testing.mutants import Bench, Outcome

__all__ = ["SAMPLE", "Checked", "check_family"]

SAMPLE = 24
"""So many mutants take about ten seconds for a tiny checkpoint."""


@dataclass(frozen=True)
class Checked:
    folder: Path
    manifest: Manifest
    printed: str
    """What the card's snippet printed."""
    mutants: dict[str, Outcome]


def check_family(
    source: Path,
    work: Path,
    recipe: Recipe = DEFAULT_RECIPE,
    *,
    mutants: int | None = SAMPLE,
    harmless: Harmless | None = None,
) -> Checked:
    """Convert a tiny checkpoint into `work / "converted"`, and raise AssertionError unless:

    - it passes parity, which includes saving and reloading the model;
    - it passes again against its recorded outputs, and names no path of this machine;
    - the snippet on its card runs and prints something;
    - parity notices each of so many `mutants`, or of all with None. The sample is seeded.

    `harmless` gives reasons why parity may pass a mutant, each with patterns for its place.
    """
    with ExitStack() as originals:
        bench = Bench(source, recipe, work, originals)
        if failure := verify(bench.folder).report.first_failure:
            raise AssertionError(f"the re-check failed at {failure.name}: {failure.finding}")
        for name in (*bench.manifest.hashes, CARD_NAME, "hubport.json"):
            content = (bench.folder / name).read_bytes()
            if any(bytes(path.absolute()) in content for path in (source, work)):
                raise AssertionError(f"{name} names a path of this machine")
        printed = run_snippet((bench.folder / CARD_NAME).read_text("utf-8"), bench.folder)
        chosen = [*bench.mutants(Random(0))]
        Random(0).shuffle(chosen)
        outcomes = {str(each): bench.outcome(each, harmless or {}) for each in chosen[:mutants]}
    if survivors := [name for name, outcome in outcomes.items() if outcome == "survived"]:
        raise AssertionError("\n  ".join(["parity passes these mutants:", *survivors]))
    return Checked(bench.folder, bench.manifest, printed, outcomes)


def run_snippet(card: str, folder: Path) -> str:
    """Run the card's first Python example in `folder`, and return what it printed."""
    snippet = re.findall(r"```python\n(.*?)```", card, re.DOTALL)[0]
    np.random.seed(0)  # a speech model's example listens to noise
    try:
        with chdir(folder), redirect_stdout(StringIO()) as printed:
            exec(snippet, {})
    except Exception as error:
        raise AssertionError(f"the card's snippet raises {error!r}:\n{snippet}") from error
    if not printed.getvalue().strip():
        raise AssertionError(f"the card's snippet prints nothing:\n{snippet}")
    return printed.getvalue()
