"""Every value in the layers, against checksums of the original's tensors.

A ReLU unit that no probe activates leaves no trace in any output, and other texts may activate it.
"""

from collections.abc import Mapping
from typing import Any

from hubport.parity.embeddings import parameters_of
from hubport.parity.faults import first_fault
from hubport.parity.findings import Findings
from hubport.reference.workers.digests import checksum


def compare_checksums(model: Any, originals: Mapping[str, int]) -> Findings:
    """Some parameter must have each checksum. The outputs show whether it is the right one."""
    if not originals:
        return Findings()
    ours = {checksum(values) for name, values in parameters_of(model) if ".layer" in f".{name}"}
    lacking = (name for name, theirs in originals.items() if theirs not in ours)
    faults = map("no tensor equals the original's {}".format, lacking)
    return first_fault("layer tensors", faults, f"{len(originals)} equal")
