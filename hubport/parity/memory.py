"""Whether the two models fit in memory side by side, in turn, or only from disk."""

import os
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from hubport.cache import cache_folder
from hubport.errors import UsageError
from hubport.formats.safetensors_file import read_safetensors
from hubport.recipe import bytes_in
from hubport.reference.process import FromDisk
from hubport.reference.workers.spill import Spill

LIMIT_VARIABLE = "HUBPORT_MEMORY"
FRAMEWORK_BYTES = 10**9
"""What a framework and the activations take beside the weights."""

_SYSTEM = Path("/")


class _Controller(NamedTuple):
    """Where one version of cgroups keeps its accounts of memory."""

    mount: str
    limits: tuple[str, ...]
    usage: str
    reclaimable: tuple[str, ...]
    """The keys of memory.stat for what the kernel frees on demand. Files in a tmpfs are not."""


# By their names in /proc/self/cgroup, where version 2 has none.
_CONTROLLERS = {
    "": _Controller(
        "sys/fs/cgroup",
        ("memory.max", "memory.high"),
        "memory.current",
        ("active_file", "inactive_file", "slab_reclaimable"),
    ),
    "memory": _Controller(
        "sys/fs/cgroup/memory",
        ("memory.limit_in_bytes",),
        "memory.usage_in_bytes",
        ("total_active_file", "total_inactive_file"),
    ),
}


def needed_for(parameters: int) -> int:
    """By one side, which computes in float32 whatever is stored."""
    return 4 * parameters + FRAMEWORK_BYTES


def is_too_large(folder: Path) -> bool:
    """Whether a converted model does not fit, so that its weights must stay in their files."""
    files = map(read_safetensors, folder.glob("model*.safetensors"))
    return needed_for(sum(each.size for file in files for each in file.values())) > available()


def layer_sizes(sizes: Mapping[str, int]) -> Counter[str]:
    """The number of parameters in each layer, by the tensors' names. The rest stands under ``."""
    layers: Counter[str] = Counter()
    for name, size in sizes.items():
        layer = re.match(r".*?\.\d+\.", name)
        layers[layer[0] if layer else ""] += size
    return layers


def wide_at_once(sizes: Mapping[str, int], how: FromDisk) -> int:
    """The values in memory of a side that runs from disk: a layer, and as many that it computes."""
    layer = max((n for name, n in layer_sizes(sizes).items() if name), default=0)
    tensor = max(sizes.values(), default=0)
    return {"mapped": 2 * layer, "copied": max(2 * layer, tensor), "built": 2 * tensor}[how]


def spill_folder() -> Path:
    """In the cache, because the system's temporary folder may itself lie in memory."""
    (folder := cache_folder("spill")).mkdir(parents=True, exist_ok=True)
    return folder


def new_spill() -> Spill:
    return Spill(str(spill_folder()))


def available() -> int:
    if given := os.environ.get(LIMIT_VARIABLE):
        try:
            return bytes_in(given)
        except ValueError as error:
            raise UsageError(f"{LIMIT_VARIABLE}: {error}") from None
    import psutil

    return min((int(psutil.virtual_memory().available), *_headrooms()))


def _headrooms() -> Iterator[int]:
    """What is left under each limit on this process."""
    for folder, controller in _cgroups():
        for limit in controller.limits:
            with suppress(OSError, ValueError):  # no such cgroup, or the limit is `max`
                yield max(0, int((folder / limit).read_text()) - _used(folder, controller))


def _cgroups() -> Iterator[tuple[Path, _Controller]]:
    """The process's own and all above them: Slurm limits a job, and runs it two levels down.

    A container may be told its path on the host, and have that mounted as the root.
    """
    try:
        memberships = os.fsdecode((_SYSTEM / "proc/self/cgroup").read_bytes()).splitlines()
    except OSError:  # not Linux
        return
    for membership in memberships:
        _, names, path = membership.split(":", 2)
        own = Path(path.lstrip("/"))
        for controller in filter(None, map(_CONTROLLERS.get, names.split(","))):
            for group in (own, *own.parents):
                yield _SYSTEM / controller.mount / group, controller


def _used(folder: Path, controller: _Controller) -> int:
    stats = dict(map(str.split, (folder / "memory.stat").read_text().splitlines()))
    reclaimable = sum(int(stats.get(key, 0)) for key in controller.reclaimable)
    return int((folder / controller.usage).read_text()) - reclaimable
