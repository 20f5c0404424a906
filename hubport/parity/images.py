"""From pixels through the folder's processor."""

from hubport.parity.converted import ConvertedModel
from hubport.parity.findings import Findings
from hubport.reference.workers.recording import Recording


def compare_images(model: ConvertedModel, recording: Recording) -> Findings:
    return Findings()
