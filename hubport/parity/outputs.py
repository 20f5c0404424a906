"""Comparing numbers, with a tolerance that scales with their magnitude."""

import re
from collections.abc import Callable, Iterable, Sequence
from itertools import chain

import numpy as np

from hubport.formats.tensor import Array
from hubport.parity.report import Check

RELATIVE_TOLERANCE = 1e-5
"""Of the largest magnitude that the original gave for an output, or of 1 if that is smaller."""
UNSTABLE_SHARE = 0.02
"""The share of an output's rows that may be set aside because float32 cannot compute them."""
UNSTABLE_FROM = 0.25
"""The part of the tolerance that rounding alone must use up for a row to count as unstable."""
UNSTABLE_REACH = 20
"""How many times what rounding alone did to a row its error may be. Beyond that lies a fault."""

Tables = Sequence[Array]
"""One output's values in each batch, with a row for each position."""


def compare_output(
    name: str,
    converted: Tables,
    original: Tables,
    in_float64: Callable[[], Tables] | None = None,
    positions: int = 0,
    nudged: Iterable[Tables] = (),
) -> Check:
    """Judge one output. `in_float64` has the converted model compute it again, if need be.

    A trained model can be on a knife's edge at a position, where it blows up float32's rounding
    a thousandfold. Two right programs then disagree, and so does one with itself in float64.
    One run may come close to float64 by luck, so `nudged` are further runs that round otherwise.
    Where the tables are a sample, `positions` counts the rows that they were drawn from.
    """
    label = label_of(name)
    if fault := _incomparable(converted, original):
        return Check(name=label, passed=False, detail=fault)
    tolerance = _tolerance_of(original)
    errors = _row_distances(converted, original)
    beyond, detail = errors > tolerance, ""
    if in_float64 and 0 < beyond.sum() <= UNSTABLE_SHARE * (positions or len(errors)):
        exact, stable = in_float64(), beyond.copy()
        least = np.maximum(UNSTABLE_FROM * tolerance, errors / UNSTABLE_REACH)
        for run in chain([converted], nudged):
            stable &= _row_distances(run, exact) <= least
            if not stable.any():
                break
        if not stable.any() and not beyond.all():
            detail = f"{beyond.sum()} of {len(errors)} positions set aside as unstable in float32"
            errors = errors[~beyond]
    error = float(errors.max())
    return Check(
        name=label, passed=error <= tolerance, detail=detail, error=error, tolerance=tolerance
    )


def in_doubt(converted: Tables, original: Tables) -> list[bool]:
    """For each batch, whether it has a row beyond the tolerance."""
    tolerance = _tolerance_of(original)
    pairs = zip(converted, original, strict=True)
    return [bool(np.abs(ours - theirs).max() > tolerance) for ours, theirs in pairs]


def _tolerance_of(original: Tables) -> float:
    return RELATIVE_TOLERANCE * max(1.0, *(float(np.abs(table).max()) for table in original))


def label_of(name: str) -> str:
    """`hidden_states.3` reads as `layer 3`, and `hidden_states.0` as `embeddings`."""
    if match := re.fullmatch(r"(\w*)hidden_states\.(\d+)", name):
        name = match[1] + ("embeddings" if match[2] == "0" else f"layer {match[2]}")
    return name.replace("_", " ")


def _incomparable(converted: Tables, original: Tables) -> str | None:
    for ours, theirs in zip(converted, original, strict=True):
        if ours.shape != theirs.shape:
            return f"has shape {ours.shape}; the original has {theirs.shape}"
        for side, values in (("the original", theirs), ("the converted model", ours)):
            if not np.isfinite(values).all():
                return f"{side} gives NaN or infinity"
    return None


def _row_distances(ours: Tables, theirs: Tables) -> Array:
    return np.concatenate([np.abs(a - b).max(axis=-1) for a, b in zip(ours, theirs, strict=True)])
