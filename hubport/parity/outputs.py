"""Comparing numbers, with a tolerance that scales with their magnitude."""

import re
from collections.abc import Callable, Iterable, Sequence
from itertools import chain

import numpy as np

from hubport.formats.tensor import Array
from hubport.parity.report import Check
from hubport.reference.workers.recording import Output, Peaks

RELATIVE_TOLERANCE = 1e-5
"""Of a value's scale, which is at least 1 and at most the largest magnitude in its output."""
HEADROOM = 10
"""How far a value's scale may exceed the largest magnitude of its own row, and of its own channel.

Rounding errors spread from large values to their neighbours, so a value cannot be held to its own
size. But trained models have a few channels and positions that are a thousand times the others, and
those must not set the tolerance for all.
"""

UNSTABLE_SHARE = 0.02
"""The share of the compared rows that may be set aside because float32 cannot compute them."""
UNSTABLE_FROM = 0.25
"""The part of the tolerance that rounding alone must use up for a row to count as unstable."""
UNSTABLE_REACH = 20
"""How many times what rounding alone did to a row its error may be. Beyond that lies a fault."""

Tables = Sequence[Array]
"""One output's values in each batch, with a row for each position."""


def compare_output(
    name: str,
    converted: Tables,
    original: Sequence[Array | Output],
    in_float64: Callable[[], Tables] | None = None,
    nudged: Iterable[Tables] = (),
) -> Check:
    """Judge one output. `in_float64` has the converted model compute it again, if need be.

    A trained model can be on a knife's edge at a position, where it blows up float32's rounding
    a thousandfold. Two right programs then disagree, and so does one with itself in float64.
    One run may come close to float64 by luck, so `nudged` are further runs that round otherwise.

    Give a recording's outputs as they are: a sample knows the scale of what it was drawn from.
    """
    label = label_of(name)
    outputs = [each if isinstance(each, Output) else Output.of(each) for each in original]
    expected = [output.values for output in outputs]
    if fault := _incomparable(converted, expected):
        return Check(name=label, passed=False, detail=fault)
    tolerances = _tolerances(outputs)
    used = _tolerance_used(converted, expected, tolerances)
    beyond, detail = used > 1, ""
    compared = sum(output.sampled_from or len(output.rows) for output in outputs)
    if in_float64 and 0 < beyond.sum() <= UNSTABLE_SHARE * compared:
        exact, stable = in_float64(), beyond.copy()
        least = np.maximum(UNSTABLE_FROM, used / UNSTABLE_REACH)
        for run in chain([converted], nudged):
            # Written so that a NaN, with which any comparison is false, excuses nothing.
            stable &= ~(_tolerance_used(run, exact, tolerances) > least)
            if not stable.any():
                break
        if not stable.any() and not beyond.all():
            detail = f"{beyond.sum()} of {len(used)} positions set aside as unstable in float32"
            used[beyond] = -1
    error, tolerance = _closest_call(int(used.argmax()), converted, expected, tolerances)
    passed = error <= tolerance
    return Check(name=label, passed=passed, detail=detail, error=error, tolerance=tolerance)


def in_doubt(converted: Tables, original: Sequence[Output]) -> list[bool]:
    """For each batch, whether it has a value beyond its tolerance."""
    batches = zip(converted, original, _tolerances(original), strict=True)
    return [bool((np.abs(ours - theirs.values) > limit).any()) for ours, theirs, limit in batches]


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


def _tolerances(outputs: Sequence[Output]) -> list[Array]:
    """For each batch, a tolerance for each of its values."""
    largest = max(1.0, *(float(np.abs(output.values).max()) for output in outputs))

    def allowed(peaks: Array) -> Array:
        scales: Array = np.clip(HEADROOM * peaks.astype(float), 1.0, largest)
        return RELATIVE_TOLERANCE * scales

    peaks = (output.peaks or Peaks.of(output.values) for output in outputs)
    return [np.minimum.outer(allowed(each.rows), allowed(each.columns)) for each in peaks]


def _tolerance_used(ours: Tables, theirs: Tables, tolerances: Tables) -> Array:
    """For each row, the largest share of its tolerance that a value's difference takes."""
    batches = zip(ours, theirs, tolerances, strict=True)
    return np.concatenate([(np.abs(a - b) / limit).max(axis=-1) for a, b, limit in batches])


def _closest_call(row: int, ours: Tables, theirs: Tables, limits: Tables) -> tuple[float, float]:
    """The difference in a row that takes most of its tolerance, and that tolerance."""
    a, b, allowed = ([*chain(*tables)][row] for tables in (ours, theirs, limits))
    errors = np.abs(a - b)
    column = (errors / allowed).argmax() if errors.any() else allowed.argmin()
    return float(errors[column]), float(allowed[column])
