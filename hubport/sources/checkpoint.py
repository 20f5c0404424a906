"""What every checkpoint has, whichever framework saved it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path
from typing import ClassVar

from hubport.conversion.draft import Draft
from hubport.errors import SourceError
from hubport.formats.tensor import Tensor
from hubport.mapping.remedies import respelling
from hubport.search.trace import Operation

OPTIONAL_FLAGS = ("user_dir", "weights", "average", "base")
"""Each is refused for a kind of checkpoint that would ignore it, and so convert another model."""


@dataclass(frozen=True)
class Checkpoint:
    """Named tensors, of which no value is read yet. A subclass adds what its framework saves."""

    framework: ClassVar[str]
    """The folder under `hubport/families` whose families read this kind of checkpoint."""
    honours: ClassVar[tuple[str, ...]] = ()
    """The `Recipe` fields among `OPTIONAL_FLAGS` that its reader and its references obey."""

    path: Path
    tensors: Mapping[str, Tensor]

    @cached_property
    def weights(self) -> list[str]:
        """The names of the tensors that belong to the model."""
        return list(self.tensors)

    def has(self, pattern: str) -> bool:
        """Whether the name of a weight matches this glob."""
        return bool(self.matching(pattern))

    def matching(self, pattern: str) -> list[str]:
        """The names of the weights that match this glob."""
        return [name for name in self.weights if fnmatchcase(name, pattern)]

    def shape(self, name: str, rank: int) -> tuple[int, ...]:
        """The shape of a tensor. If it is missing or lacks `rank` axes, that is refused at once."""
        if name not in self.tensors:
            nearest = get_close_matches(name, self.weights, n=1)
            near = f" (nearest: {nearest[0]})" if nearest else ""
            hint = respelling(name, nearest[0]) if nearest else None
            raise SourceError(f"missing from the checkpoint: {name}{near}", hint=hint)
        if len(shape := self.tensors[name].shape) != rank or 0 in shape:
            raise SourceError(f"{name} has shape {shape}, where {rank} axes with values belong")
        return shape

    def children(self, scope: str) -> list[str]:
        """The distinct names one level below a torch module, such as layer numbers."""
        below = (
            name.removeprefix(f"{scope}.") for name in self.weights if name.startswith(f"{scope}.")
        )
        return list(dict.fromkeys(name.partition(".")[0] for name in below))

    def names_in_file(self, draft: Draft) -> Mapping[str, str]:
        """What each tensor was called before any edit."""
        stored = draft.edited.stored if draft.edited else {}
        return {name: stored.get(name, name) for name in self.tensors}

    def operations(self, draft: Draft) -> list[Operation]:
        """The original's forward pass, for `--as`. Empty where it cannot be watched."""
        return []

    def how_to_watch(self, draft: Draft) -> str | None:
        """What the user can supply so that there are `operations`."""
        return None

    def unknown(self, names: Sequence[str]) -> SourceError:
        """The refusal for when none of the families with these `names` matches."""
        return SourceError(
            f"{self.path.name} is no checkpoint that hubport knows",
            hint=f"it converts {', '.join(names)}; see `hubport families`",
        )
