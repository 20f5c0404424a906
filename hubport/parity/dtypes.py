"""The folder in the dtype that its config loads, which is what a user who names none gets."""

import numpy as np
import torch

from hubport.parity.converted import ConvertedModel
from hubport.parity.findings import Findings
from hubport.parity.outputs import label_of
from hubport.parity.report import Check
from hubport.reference.workers.recording import Recording

NAME = "dtype"
LARGE_DRIFT = 0.1
"""Of an output's scale. Half precision usually moves a trained model's by a few hundredths."""


def compare_own_dtype(model: ConvertedModel, recording: Recording) -> Findings:
    """Half precision cannot meet the tolerance, so it only has to be wanted and to stay finite."""
    if model.own_dtype == torch.float32:
        return Findings()
    dtype = str(model.own_dtype).removeprefix("torch.")
    if model.own_dtype.itemsize < torch.float32.itemsize and dtype != model.target.dtype:
        detail = f"the folder loads as {dtype}, which --dtype did not ask for"
        return Findings([Check(name=NAME, passed=False, detail=detail)])

    as_loaded, drifts = model.in_own_dtype(), []
    for batch in recording.batches:
        outputs = as_loaded.run(model.inputs_of(batch, recording), batch.outputs, dtype)
        for name, ours in outputs.items():
            if not np.isfinite(ours).all():
                wider = "use --dtype bfloat16, or none" if dtype == "float16" else "use no --dtype"
                detail = f"as {dtype}, {label_of(name)} gives NaN or infinity; {wider}"
                return Findings([Check(name=NAME, passed=False, detail=detail)])
            theirs = batch.outputs[name].values
            drifts.append(float(np.abs(ours - theirs).max() / max(1.0, np.abs(theirs).max())))

    moves = f"computing in {dtype} moves the outputs by up to {max(drifts):.1e} of their scale"
    findings = Findings([Check(name=NAME, passed=True, detail=moves)])
    if max(drifts) > LARGE_DRIFT:
        findings.warnings.append(
            f"The model loads as {dtype}, and {moves}. Load it with dtype=torch.float32."
        )
    return findings
