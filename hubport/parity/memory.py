"""Whether the two models fit in memory side by side, in turn, or not at all."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from hubport.errors import UsageError
from hubport.recipe import bytes_in

LIMIT_VARIABLE = "HUBPORT_MEMORY"
FRAMEWORK_BYTES = 10**9
"""What a framework and the activations take beside the weights."""

# The limit and the usage of a container, in cgroups 2 and 1.
_CGROUPS = (
    ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory.stat", "anon"),
    ("/sys/fs/cgroup/memory/memory.limit_in_bytes", "/sys/fs/cgroup/memory/memory.stat", "rss"),
)


def needed_for(parameters: int) -> int:
    """By one side, which computes in float32 whatever is stored."""
    return 4 * parameters + FRAMEWORK_BYTES


def available() -> int:
    if given := os.environ.get(LIMIT_VARIABLE):
        try:
            return bytes_in(given)
        except ValueError as error:
            raise UsageError(f"{LIMIT_VARIABLE}: {error}") from None
    import psutil

    return min((int(psutil.virtual_memory().available), *_left_in_container()))


def _left_in_container() -> Iterator[int]:
    for limit, usage, key in _CGROUPS:
        with suppress(OSError, ValueError, KeyError):  # no such cgroup, or no limit
            used = dict(map(str.split, Path(usage).read_text().splitlines()))[key]
            yield int(Path(limit).read_text()) - int(used)
