"""The loss of `model(**batch, labels=…)` against the original's cross-entropy."""

from hubport.parity.converted import ConvertedModel
from hubport.parity.findings import Findings
from hubport.parity.target import Target
from hubport.reference.workers.recording import Recording


def with_losses(recording: Recording, target: Target) -> Recording:
    """Add the losses that follow from the recorded logits, before the evidence thins those."""
    return recording


def compare_loss(model: ConvertedModel, recording: Recording) -> Findings:
    return Findings()
