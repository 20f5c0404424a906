"""The folder in the dtype that its config loads, which is what a user who names none gets."""

from collections.abc import Iterable

import numpy as np
import torch

from hubport.formats.tensor import Array
from hubport.parity.findings import Findings
from hubport.parity.target import Target

NAME = "dtype"
LARGE_DRIFT = 0.1
"""Of an output's scale. Half precision usually moves a trained model's by a few hundredths."""


def compare_own_dtype(
    own: torch.dtype,
    target: Target,
    outputs: Iterable[tuple[str, Array, Array]],
    moved: str,
    remedy: str,
) -> Findings:
    """Half precision cannot meet the tolerance, so it only has to be wanted and to stay finite.

    Each of `outputs` is the words that go before "NaN", its values in `own`, and those in float32.
    `moved` is the format for the largest drift, and `remedy` the argument that loads as float32.
    """
    if own == torch.float32:
        return Findings()
    dtype, drifts = str(own).removeprefix("torch."), []
    if own.itemsize < torch.float32.itemsize and dtype != target.dtype:
        detail = f"the folder loads as {dtype}, which --dtype did not ask for"
        return Findings.of(NAME, False, detail)
    for subject, ours, exact in outputs:
        if not np.isfinite(ours).all():
            wider = "use --dtype bfloat16, or none" if dtype == "float16" else "use no --dtype"
            return Findings.of(NAME, False, f"as {dtype}, {subject} NaN or infinity; {wider}")
        drifts.append(float(np.abs(ours - exact).max() / max(1.0, np.abs(exact).max())))

    moves = f"computing in {dtype} moves {moved.format(max(drifts))}"
    findings = Findings.of(NAME, True, moves)
    if max(drifts) > LARGE_DRIFT:
        findings.warnings.append(f"The model loads as {dtype}, and {moves}. Load it with {remedy}.")
    return findings
