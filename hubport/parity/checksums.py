"""Every value in the layers, against checksums of the original's tensors.

A ReLU unit that no probe activates leaves no trace in any output, and other texts may activate it.
"""

from collections.abc import Mapping
from typing import Any

from hubport.parity.embeddings import parameters_of
from hubport.parity.findings import Findings
from hubport.reference.workers.digests import checksum


def compare_checksums(model: Any, originals: Mapping[str, int]) -> Findings:
    """Each must be that of some parameter. That it is the right one shows in the outputs."""
    if not originals:
        return Findings()
    ours = {checksum(values) for name, values in parameters_of(model) if ".layer" in f".{name}"}
    lacking = next((name for name, theirs in originals.items() if theirs not in ours), None)
    detail = f"no tensor equals the original's {lacking}" if lacking else f"{len(originals)} equal"
    return Findings.of("layer tensors", not lacking, detail)
