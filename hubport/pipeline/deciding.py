"""Parity chooses among the few answers that the search for `--as` leaves."""

from collections.abc import Callable
from dataclasses import replace

from hubport.errors import SourceError
from hubport.output import Output
from hubport.pipeline.proving import run_original
from hubport.progress import Progress
from hubport.recipe import Recipe
from hubport.scratch import scratch_folder
from hubport.search.layout import UndecidedError


def decided(plan: Callable[[Recipe], Output], recipe: Recipe, progress: Progress) -> Output:
    """`plan(recipe)`, or else the plan of the one candidate that passes.

    All are tried, since a reference that goes by the names which it is told would pass each.
    The choice becomes a `--rename`, so that hubport.json records it.
    """
    try:
        return plan(recipe)
    except UndecidedError as error:
        undecided = error
    renames = ({**recipe.rename, **each} for each in undecided.candidates)
    outputs = [plan(recipe.model_copy(update={"rename": each})) for each in renames]
    passed = [output for output in outputs if _passes(output, progress)]
    if len(passed) != 1:
        raise SourceError(
            f"{undecided.message}\nParity passes {len(passed)} of the {len(outputs)} answers",
            hint=undecided.by_hand,
        )
    conversion = passed[0].conversion
    note = (
        f"Parity chose the renames: of the {len(outputs)} answers that --as left, they alone pass."
    )
    return replace(passed[0], conversion=replace(conversion, notes=(*conversion.notes, note)))


def _passes(output: Output, progress: Progress) -> bool:
    with run_original(output, progress) as original, scratch_folder("hubport-answer-") as scratch:
        (folder := scratch / "model").mkdir()
        output.write(folder, progress)
        try:
            return original.judge(folder).verdict == "passed"
        except SourceError:  # the reference refuses names that its graph contradicts
            return False
