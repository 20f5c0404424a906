"""Whether there is enough memory and disk space, found before the long work."""

import shutil
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from hubport.errors import RuntimeSetupError, UsageError
from hubport.formats.torch_file import is_legacy_torch_file
from hubport.output import Output
from hubport.parity import memory

SPARE_BYTES = 10**7
"""For the card, the evidence and the like."""


@dataclass(frozen=True)
class Room:
    """How the two sides of a comparison share this machine."""

    side_by_side: bool
    spill_bytes: int | None = None
    """Where even one side does not fit, so that each runs from disk, the space that this takes."""

    @classmethod
    def find(cls, output: Output) -> Self:
        sizes = {name: tensor.size for name, tensor in output.tensors.items()}
        needed, free = memory.needed_for(sum(sizes.values())), memory.available()
        if needed <= free:
            return cls(side_by_side=2 * needed <= free)
        reference = output.conversion.reference
        # The mean of several steps is in no file.
        if reference and reference.from_disk and not output.recipe.average:
            needed = min(needed, memory.needed_from_disk(sizes))
        if needed > free:
            raise RuntimeSetupError(
                f"the original needs about {needed / 1e9:.1f} GB of memory to run, "
                f"and {free / 1e9:.1f} GB are free",
                hint="verify in a job or on a machine with more memory, or pass --no-verify",
            )
        return cls(side_by_side=False, spill_bytes=_spill_bytes(output, sizes))


def check_disk(output: Output, out: Path | None) -> None:
    """For writing to `out`, if that is given, and for verifying."""
    needs: dict[Path, int] = {}
    if out:
        place = next(each for each in out.resolve().parents if each.exists())
        needs[place] = output.size * (1 + len(set(output.recipe.also))) + SPARE_BYTES
    verifies = output.recipe.verify and output.conversion.reference
    if verifies and (spilled := Room.find(output).spill_bytes):
        needs[memory.spill_folder()] = spilled
    by_disk: Counter[int] = Counter()
    for place, size in needs.items():
        by_disk[disk := place.stat().st_dev] += size
        if by_disk[disk] > (free := shutil.disk_usage(place).free):
            raise UsageError(
                f"this needs about {by_disk[disk] / 1e9:.2f} GB of disk space in {place}, "
                f"and {free / 1e9:.2f} GB are free",
                hint="free some, as with `hubport cache prune`, or use another disk: "
                "HUBPORT_CACHE moves what publishing and verifying keep",
            )


def _spill_bytes(output: Output, sizes: dict[str, int]) -> int:
    """An upper limit. A pass with rounded weights needs copies of its own."""
    conversion, passes = output.conversion, 2 if output.rounded_to else 1
    if conversion.reference and conversion.reference.from_disk == "copied":
        return 4 * sum(sizes.values()) * passes
    unmappable = filter(is_legacy_torch_file, conversion.sources.values())
    return 4 * memory.layer_sizes(sizes)[""] * passes + sum(p.stat().st_size for p in unmappable)
