"""Whether there is enough memory and disk space, found before the long work."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from hubport.cache import check_free, nearest_folder
from hubport.errors import RuntimeSetupError
from hubport.formats.torch_file import is_legacy_torch_file
from hubport.output import Output
from hubport.parity import memory
from hubport.reference.workers import spill

SPARE_BYTES = 10**7
"""For the card, the evidence and the like."""


@dataclass(frozen=True)
class Room:
    """How the two sides of a comparison share this machine."""

    side_by_side: bool
    spill_bytes: int | None = None
    """Where even the original alone does not fit, so that it runs from disk, the space it takes."""

    @classmethod
    def find(cls, output: Output) -> Self:
        sizes = {name: tensor.size for name, tensor in output.tensors.items()}
        reference, free = output.conversion.reference, memory.available()
        parameters = sum(sizes.values())
        copies = 2 if reference and reference.is_float64 else 1
        if (needed := memory.needed_for(copies * parameters)) <= free:
            return cls(side_by_side=needed + memory.needed_for(parameters) <= free)
        if reference and reference.from_disk:
            at_once = memory.wide_at_once(sizes, reference.from_disk)
            needed = min(needed, memory.needed_for(copies * at_once))
        if needed > free:
            raise RuntimeSetupError(
                f"the original needs about {needed / 1e9:.1f} GB of memory to run, "
                f"and {free / 1e9:.1f} GB are free",
                hint="verify in a job or on a machine with more memory, or pass --no-verify",
            )
        return cls(side_by_side=False, spill_bytes=_spill_bytes(output, sizes))


def check_disk(output: Output, out: Path | None) -> None:
    """For writing to `out`, if that is given, and for verifying."""
    needs: Counter[Path] = Counter()
    if out:
        copies = 1 + len(set(output.recipe.also))
        needs[nearest_folder(out.resolve().parent)] += output.size * copies + SPARE_BYTES
    verifies = output.recipe.verify and output.conversion.reference
    if verifies and (spilled := Room.find(output).spill_bytes):
        needs[memory.spill_folder()] += spilled
    by_disk: Counter[int] = Counter()
    for place, size in needs.items():
        by_disk[disk := place.stat().st_dev] += size
        check_free(place, by_disk[disk], "this")


def _spill_bytes(output: Output, sizes: dict[str, int]) -> int:
    """About what the files take that either side makes in order to run from disk."""
    conversion, reference = output.conversion, output.conversion.reference
    how = reference and reference.from_disk
    stored = sum(tensor.nbytes for tensor in conversion.plan.targets.values())
    unmappable = filter(is_legacy_torch_file, conversion.sources.values())
    needed = spill.FILE_BYTES + sum(path.stat().st_size for path in unmappable)
    # The tables are widened into files, and once more for a pass with rounded weights.
    needed += 4 * memory.layer_sizes(sizes)[""] * (2 if output.rounded_to else 1)
    if how == "built" or output.recipe.average:  # initial weights, and a mean, are in no file yet
        needed += 4 * sum(sizes.values())
    elif how == "copied":
        needed += stored
    return needed + stored * bool(conversion.edits.steps)
