"""The user's say in which tensors a checkpoint has, applied before any family looks at them."""

import shlex
from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from typing import Self

from hubport.errors import Refusals
from hubport.formats.tensor import Tensor
from hubport.mapping.names import Pattern, nearest

BY_USER = "dropped by the user"


@dataclass(frozen=True)
class Edited:
    """A checkpoint's tensors after the edits, and what became of each."""

    tensors: Mapping[str, Tensor]
    stored: Mapping[str, str]
    """The name in the file of each of `tensors`."""
    dropped: list[str]

    @property
    def renamed(self) -> dict[str, str]:
        """The new name of each tensor that has one, by its name in the file."""
        return {old: new for new, old in self.stored.items() if old != new}


@dataclass(frozen=True)
class Edits:
    """`--rename`, `--drop` and `--mapping` as one value, and what `--as` has found."""

    renames: Mapping[str, str] = field(default_factory=dict)
    drops: tuple[str, ...] = ()
    found: Mapping[str, str] = field(default_factory=dict)
    """Whole names, with no wildcards. They come last, and win over `renames`."""

    def __bool__(self) -> bool:
        return bool(self.renames or self.drops or self.found)

    def with_found(self, names: Mapping[str, str]) -> Self:
        """Also give tensors these `names`, by their names in the file or as they are shown."""
        return replace(self, found=names)

    def apply(
        self, tensors: Mapping[str, Tensor], shown: Mapping[str, str] | None = None, top: str = ""
    ) -> Edited:
        """Edit the `tensors` of a file. Every edit that cannot hold is refused, all at once.

        An edit may spell a name as the file does, or as hubport's refusals do. `shown` gives the
        latter where they differ, and `top` is a scope that it leaves out.
        """
        refusals = Refusals()
        names = _Names({name: name for name in tensors}, dict(shown or {}), top)
        names.rename(self.renames, refusals)
        dropped = names.drop(self.drops, refusals)
        names.adopt(self.found)
        stored = names.by_new_name(refusals)
        refusals.raise_if_any()
        return Edited({new: tensors[old] for new, old in stored.items()}, stored, dropped)


@dataclass
class _Names:
    """Each tensor's name so far, by its name in the file."""

    current: dict[str, str]
    shown: dict[str, str]
    top: str

    def rename(self, renames: Mapping[str, str], refusals: Refusals) -> None:
        """Renames act at once, so two names can swap. One that is left over acts on the results."""
        pending = {Pattern(old): new for old, new in renames.items()}
        while used := self._rename_once(pending):
            pending = {old: new for old, new in pending.items() if old not in used}
        for old, new in pending.items():
            self._refuse(f"--rename {shlex.quote(f'{old.text}={new}')}", old.text, refusals)

    def _rename_once(self, renames: Mapping[Pattern, str]) -> set[Pattern]:
        """Of the renames that match a tensor, the one that names most of it counts."""
        used = set()
        for stored, name in self.current.items():
            spellings = {self._shown(stored): self.top, name: ""}
            matches = [
                (match, old, scope)
                for spelling, scope in reversed(spellings.items())
                for old in renames
                if (match := old.match(spelling))
            ]
            if matches:
                match, old, scope = min(matches, key=lambda m: (len(m[0].rest), m[1].wildcards))
                new = match.filled(renames[old])
                self.current[stored] = new if new.startswith(scope) else scope + new
                self.shown.pop(stored, None)
                used.add(old)
        return used

    def drop(self, globs: Collection[str], refusals: Refusals) -> list[str]:
        dropped: dict[str, None] = {}
        for glob in globs:
            matched = [s for s in self.current if any(_covers(glob, n) for n in self._spellings(s))]
            if not matched:
                self._refuse(f"--drop {shlex.quote(glob)}", glob, refusals)
            dropped |= dict.fromkeys(matched)
        for stored in dropped:
            del self.current[stored]
        return list(dropped)

    def adopt(self, found: Mapping[str, str]) -> None:
        """An optimizer slot lies in its variable's scope, and follows it."""
        for stored in self.current if found else ():
            for name in self._spellings(stored):
                variable = name
                while variable and variable not in found:
                    variable = variable.rpartition("/")[0]
                if variable:
                    self.current[stored] = found[variable] + name.removeprefix(variable)
                    break

    def by_new_name(self, refusals: Refusals) -> dict[str, str]:
        owners = defaultdict(list)
        for stored, name in self.current.items():
            owners[name].append(stored)
        if shared := [name for name, stored in owners.items() if len(stored) > 1]:
            first = min(shared)
            more = f", and so for {len(shared) - 1} more" if shared[1:] else ""
            refusals.add(
                f"{' and '.join(owners[first][:2])} would both be called {first}{more}",
                hint="rename or drop one of them",
            )
        return {name: stored[0] for name, stored in owners.items()}

    def _shown(self, stored: str) -> str:
        return self.shown.get(stored) or self.current[stored].removeprefix(self.top)

    def _spellings(self, stored: str) -> list[str]:
        return list(dict.fromkeys((stored, self.current[stored], self._shown(stored))))

    def _refuse(self, edit: str, pattern: str, refusals: Refusals) -> None:
        near = nearest(pattern, {name for s in self.current for name in self._spellings(s)})
        refusals.add(f"{edit} matches no tensor", hint=near and f"the nearest name is {near}")


def _covers(glob: str, name: str) -> bool:
    """Whether `glob` matches the name, or a scope that it lies in."""
    return name == glob or fnmatchcase(name, glob) or fnmatchcase(name, f"{glob.rstrip('./')}[./]*")
