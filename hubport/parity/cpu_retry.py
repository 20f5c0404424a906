"""A comparison that fails on a GPU may show no more than how that GPU's kernels round."""

import gc
from collections.abc import Callable
from typing import NamedTuple

from hubport.parity.report import Report
from hubport.progress import Progress

_TRY_THE_CPU = "a GPU rounds differently, and --device cpu shows whether that is the cause"


class Attempt(NamedTuple):
    report: Report
    used_gpu: bool
    """On either side, for any check."""


def compare_with_cpu_retry(
    compare: Callable[[str], Attempt], device: str, progress: Progress
) -> Report:
    """Call `compare` with `device`. Under `auto`, the CPU has the last word on a failure."""
    report, used_gpu = compare(device)
    if not (used_gpu and (failure := report.first_failure)):
        return report
    if device != "auto":
        return report.model_copy(update={"diagnosis": _TRY_THE_CPU})
    cause = f"{failure.name}: {failure.finding}"
    progress.notice(f"Parity failed on the GPU at {cause}. Repeating it on the CPU")
    gc.collect()  # or the first attempt's model would stay in memory beside the second's
    return compare("cpu").report.model_copy(update={"gpu_failure": cause})
