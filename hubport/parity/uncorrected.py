"""How far off a class is as users get it, where the weights were proved with it corrected."""

from collections.abc import Iterator

import numpy as np

from hubport.parity.converted import ConvertedModel
from hubport.parity.findings import Findings
from hubport.parity.generation import Replay
from hubport.parity.outputs import label_of
from hubport.reference.workers.recording import Recording

NAME = "class"


def measure(model: ConvertedModel, recording: Recording) -> Findings:
    if not (corrections := model.target.corrections):
        return Findings()
    with model.uncorrected():
        distance, output = max(_distances(model, recording))
        replays = (Replay(model, recording, search) for search in recording.searches)
        parted = [each.search.name for each in replays if not each.compare().passed]
    if not np.isfinite(distance):
        return Findings.of(NAME, False, f"as it is, it gives NaN or infinity ({output})")
    findings = Findings.of(NAME, True, f"corrected in memory: {'; '.join(map(str, corrections))}")
    findings.warnings.append(
        f"{type(model.module).__name__} differs from the original by up to {distance:.1e} of an "
        f"output's scale ({output}), because the class "
        f"{' and '.join(dict.fromkeys(each.cause for each in corrections))}. "
        + "".join(f"Its {name} gave other tokens. " for name in parted)
        + "The weights were proved with that corrected in memory."
    )
    return findings


def _distances(model: ConvertedModel, recording: Recording) -> Iterator[tuple[float, str]]:
    for batch in (each for each in recording.batches if each.outputs):
        computed = model.run(model.inputs_of(batch, recording), batch.outputs, "float32")
        for name, ours in computed.items():
            theirs = batch.outputs[name].values
            distance = np.abs(ours - theirs).max() / max(1.0, np.abs(theirs).max())
            yield float(np.inf if np.isnan(distance) else distance), label_of(name)
