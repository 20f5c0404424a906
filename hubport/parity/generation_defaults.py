"""The defaults that the user gave with `--generation`. No original has a say in them."""

import copy
import warnings

import torch

from hubport.parity.converted import ConvertedModel
from hubport.parity.findings import Findings
from hubport.parity.settings import compare_settings
from hubport.reference.workers import devices
from hubport.reference.workers.recording import Recording

NAME = "the user's generation defaults"


def compare(model: ConvertedModel, recording: Recording) -> Findings:
    """The folder must have them, and `generate` must run with them."""
    if not (given := {key: value for key, (value, _) in model.target.generation.items()}):
        return Findings()
    if not compare_settings(NAME, model.own_generation, given).passed:
        return Findings.of(NAME, False, f"the folder does not have {given}")
    settings = copy.deepcopy(model.own_generation)
    settings.update(max_new_tokens=2, min_length=0, min_new_tokens=None)
    inputs = {
        name: devices.tensor(array[:1], model.module)
        for name, array in model.inputs_of(recording.batches[0], recording).items()
        if not name.startswith("decoder_")
    }
    with torch.no_grad(), warnings.catch_warnings(action="ignore"):
        model.module.generate(**inputs, generation_config=settings)
    return Findings.of(NAME, True, f"generate runs with {', '.join(given)}")
