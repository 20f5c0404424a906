"""`--weights ema` and `--average`: other values under the names of a checkpoint's weights.

The reference is told only the flags and the files, and works the values out for itself.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from hubport.conversion.draft import Draft
from hubport.errors import SourceError
from hubport.formats.tensor import Array, Tensor
from hubport.mapping.plan import patterns_of
from hubport.sources.finding import find_checkpoints
from hubport.sources.weights.run import Run
from hubport.sources.weights.step import Step

__all__ = ["ChosenWeights", "Step"]


@dataclass(frozen=True)
class ChosenWeights:
    """The steps whose weights the user asked for, newest first."""

    steps: Sequence[Step]
    draft: Draft

    @classmethod
    def of(cls, step: Step, draft: Draft) -> Self:
        """`step` is the checkpoint that was found, which with `--average` is the newest."""
        return cls(_steps_to_average(draft) if draft.recipe.average else [step], draft)

    def tensors(self) -> dict[str, Tensor]:
        is_ema = self.draft.recipe.weights == "ema"
        each = [step.with_moving_average() if is_ema else step.tensors for step in self.steps]
        return _means(each) if each[1:] else dict(each[0])

    def account_for(self, weights: Iterable[str]) -> None:
        """Say which of the model's `weights`, by their stored names, have no moving average."""
        if self.draft.recipe.weights != "ema":
            return
        weights = list(weights)
        plain: set[str] = set()
        for step in self.steps:
            if step.moving_average.keys().isdisjoint(weights):
                raise SourceError(
                    f"{step.path.name} holds no moving average of its weights",
                    hint="leave --weights ema out",
                )
            plain.update(name for name in weights if name not in step.moving_average)
        self.draft.request["ema"] = True
        self.draft.notes.append(
            "The weights are their moving average (--weights ema), "
            "and the values that training ended on are left out."
        )
        if plain:
            self.draft.notes.append(
                "These have no moving average, as in a frozen layer, and keep their values: "
                f"{', '.join(patterns_of(sorted(plain)))}."
            )


def _steps_to_average(draft: Draft) -> Sequence[Step]:
    run = Run.of(find_checkpoints(draft.companions.source))
    for step in run.saved:
        for file in step.files:
            draft.depend_on(file)
    draft.request["steps"] = [step.path for step in run.saved]
    listed = ", ".join(map(str, reversed(run.steps)))
    draft.notes.append(f"The weights are the mean of {len(run.steps)} steps (--average): {listed}.")
    for copy, step in run.repeats.items():
        draft.notes.append(f"{copy.path.name} repeats {step.path.name}, which counts once.")
    why = "models that were trained apart from one start can look the same"
    if any(step.updates is None for step in run.steps):
        why = "not all record a step"
    draft.unproved.append(f"that the averaged files are steps of one run: {why}")
    if run.steps[0].updates and run.steps[-1].updates == 0:
        draft.warnings.append(
            f"The mean includes {run.steps[-1].path.name}, which was saved before any training. "
            "To leave it out, move it out of the folder."
        )
    return run.steps


def _means(steps: Sequence[Mapping[str, Tensor]]) -> dict[str, Tensor]:
    """Integers are counters, and stay as the newest step has them."""
    return {
        name: _mean([step[name] for step in steps]) if tensor.is_float else tensor
        for name, tensor in steps[0].items()
    }


def _mean(tensors: Sequence[Tensor]) -> Tensor:
    """As in fairseq's average_checkpoints.py: summed in order, in float32 at the least."""
    dtype = np.dtype(np.float64 if tensors[0].dtype == np.float64 else np.float32)

    def rows(start: int, stop: int) -> Array:
        total = tensors[0].rows(start, stop).astype(dtype)
        with np.errstate(all="ignore"):  # what is not finite is refused later, by name
            for tensor in tensors[1:]:
                total += tensor.rows(start, stop).astype(dtype, copy=False)
            total /= len(tensors)
        return total

    locations = tuple(tensor.location for tensor in tensors)
    return Tensor(tensors[0].shape, dtype, rows, None if None in locations else locations)
