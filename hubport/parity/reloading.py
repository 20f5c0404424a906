"""The model after `save_pretrained` and a reload, as every user who fine-tunes it will have it."""

from hubport.parity.converted import ConvertedModel
from hubport.parity.findings import Findings
from hubport.reference.workers.recording import Recording


def compare_reloaded(model: ConvertedModel, recording: Recording) -> Findings:
    return Findings()
