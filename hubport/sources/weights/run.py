"""Tells the steps of one run from separately trained models, whose mean would be worthless.

Parity cannot notice that, since the reference would take the same mean.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations, pairwise
from pathlib import Path
from typing import Self

import numpy as np

from hubport.errors import HubportError, SourceError
from hubport.formats.tensor import Tensor
from hubport.mapping.plan import same_values
from hubport.sources.weights.step import Step

LEAST_CORRELATION = 0.3
"""Of a matrix in one step and in the next. Two that were drawn apart stay near zero."""
MATRICES_COMPARED = 12
FEWEST_VALUES, MOST_VALUES = 256, 1 << 16
"""Of a matrix that is compared. With fewer, chance alone could reach the correlation."""

_ONE_OF_THEM = (
    "leave --average out and give one as the source, or give a folder with one run's steps"
)


@dataclass(frozen=True)
class Run:
    saved: Sequence[Step]
    """All of its checkpoints, newest first."""
    repeats: Mapping[Step, Step]
    """Each copy, such as checkpoint_last.pt, with the step that it repeats."""

    @classmethod
    def of(cls, paths: Sequence[Path]) -> Self:
        """Refuses anything but several steps of one run."""
        saved = sorted(map(Step.read, paths), key=_recency, reverse=True)
        repeats: dict[Step, Step] = {}
        for one, other in combinations(saved, 2):
            _refuse_apart(one, other, _recorded_difference(one, other))
        for one, other in combinations(saved, 2):
            if one.updates != other.updates or one in repeats or other in repeats:
                continue
            if all(same_values(each, other.tensors[name]) for name, each in one.tensors.items()):
                repeats[other] = one
            elif one.updates and one.epoch == other.epoch:
                _refuse_apart(one, other, f"both record update {one.updates}, with other weights")
        run = cls(saved, repeats)
        if len(run.steps) == 1:
            raise SourceError(
                f"--average needs several steps, and the source holds only {saved[0]}",
                hint="give the folder that holds the run's checkpoints, or leave --average out",
            )
        matrices = _some_matrices(saved[0].tensors)
        for one, other in pairwise(run.steps):
            _refuse_apart(one, other, _unrelated_weights(one, other, matrices))
        return run

    @property
    def steps(self) -> list[Step]:
        return [step for step in self.saved if step not in self.repeats]


def is_one_run(paths: Sequence[Path]) -> bool:
    try:
        Run.of(paths)
    except HubportError:
        return False
    return True


def newest_of(paths: Sequence[Path]) -> Path:
    return max(paths, key=lambda path: _recency(Step.read(path)))


def _recency(step: Step) -> tuple[int, list[int], str]:
    """Of equal steps a numbered file comes first, and so checkpoint_last.pt counts as the copy."""
    name = step.path.name
    numbers = [] if "best" in name else list(map(int, re.findall(r"\d+", name)))
    return step.updates or 0, numbers, name


def _refuse_apart(one: Step, other: Step, reason: str | None) -> None:
    if reason:
        first, second = (f"{step.path.parent.name}/{step.path.name}" for step in (other, one))
        raise SourceError(
            f"{first} and {second} are not steps of one run, and so cannot be averaged: {reason}",
            hint=_ONE_OF_THEM,
        )


def _recorded_difference(one: Step, other: Step) -> str | None:
    if one.path.parent != other.path.parent:
        return "they lie in different folders"
    for option, value in one.run.items():
        if other.run.get(option, value) != value:
            return f"their {option} is {other.run[option]!r} and {value!r}"
    ours, theirs = ({(n, t.shape) for n, t in step.tensors.items()} for step in (one, other))
    if odd := ours ^ theirs:
        return f"they differ in their tensors, such as {min(odd)[0]}"
    return None


def _some_matrices(tensors: Mapping[str, Tensor]) -> list[str]:
    """Spread from the first to the last, which is where a head lies that fine-tuning added."""
    matrices = [
        name
        for name, tensor in tensors.items()
        if tensor.is_float and len(tensor.shape) > 1 and tensor.size >= FEWEST_VALUES
    ]
    # TensorFlow's optimizer slots, which change wholly between steps, are named after their weight.
    weights = [name for name in matrices if sum(each in name for each in matrices) == 1]
    places = np.linspace(0, len(weights) - 1, min(len(weights), MATRICES_COMPARED))
    return [weights[round(place)] for place in places]


def _unrelated_weights(one: Step, other: Step, matrices: Sequence[str]) -> str | None:
    for name in matrices:
        first = one.tensors[name]
        rows = min(first.shape[0], max(1, MOST_VALUES * first.shape[0] // first.size))
        values = [step.tensors[name].rows(0, rows).astype(float).ravel() for step in (one, other)]
        with np.errstate(all="ignore"):  # a constant matrix gives NaN, and says nothing
            correlation = np.corrcoef(values)[0, 1]
        if correlation < LEAST_CORRELATION:
            return (
                "their weights are unrelated, as in the members of an ensemble "
                f"({name} has a correlation of {correlation:.2f})"
            )
    return None
