"""Room for a second copy of a model, on disk and in memory, to save it and load it again."""

import errno
import os
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

from hubport.parity import memory
from hubport.parity.findings import Findings
from hubport.parity.report import cause_of
from hubport.scratch import scratch_folder

NAME = "save and reload"
SPARE_DISK = 10**8


def with_room_to_save(
    module: Any, source: Path, compare: Callable[[Path, bool], Findings], *, is_mapped: bool
) -> Findings:
    """`compare` gets an empty folder, and whether the copy that it loads must stay on disk."""
    # The copy takes memory, and so does its file if the temporary folder lies there.
    parameters = sum(each.numel() for each in module.parameters())
    is_mapped = is_mapped or memory.needed_for(2 * parameters) > memory.available()
    with scratch_folder("hubport-saved-", memory.spill_folder() if is_mapped else None) as folder:
        try:
            return compare(folder, is_mapped)
        except torch.OutOfMemoryError:
            raise
        except Exception as error:
            if os.strerror(errno.ENOSPC) in str(error):  # safetensors has an error of its own
                return _unchecked("the disk for temporary files became full")
            return Findings.of(NAME, False, cause_of(error, folder, source))


def lack_of_room(module: Any, folder: Path) -> Findings | None:
    """A warning in the place of the check, if the weights of `module` do not fit in `folder`."""
    needed = sum(each.nbytes for each in module.parameters()) + SPARE_DISK
    if needed <= shutil.disk_usage(folder).free:
        return None
    return _unchecked(
        f"it takes about {needed / 1e9:.1f} GB of free disk space for temporary files"
    )


def _unchecked(cause: str) -> Findings:
    warning = (
        f"Saving and reloading the weights was not checked, because {cause}. "
        "Convert on a machine with more to check it."
    )
    return Findings(warnings=[warning])
