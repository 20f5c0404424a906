"""The user's say in which tensors a checkpoint has, applied before any family looks at them."""

import shlex
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

from hubport.errors import Refusals, SourceError, UsageError
from hubport.formats.tensor import Tensor
from hubport.mapping.names import Match, Pattern, check_wildcards, covers, nearest
from hubport.mapping.steps import Step

BY_USER = "dropped by the user"


@dataclass(frozen=True)
class Edited:
    """A checkpoint's tensors after the edits, and what became of each.

    A tensor's key is its name in the file. One that an operation made has a key of its own.
    """

    tensors: Mapping[str, Tensor]
    stored: Mapping[str, str]
    """The name in the file of each of `tensors`, or of the first that it was made from."""
    renamed: Mapping[str, str]
    """The name of each tensor whose name is not its key, even if it was then dropped."""
    dropped: Mapping[str, str]
    """Names by key."""
    steps: Sequence[Step]
    """Each operation as it was carried out, on keys."""


@dataclass(frozen=True)
class Edits:
    """`--rename`, `--drop` and `--mapping` as one value, and what `--as` has found."""

    renames: Mapping[str, str] = field(default_factory=dict)
    drops: tuple[str, ...] = ()
    steps: tuple[Step, ...] = ()
    found: Mapping[str, str] = field(default_factory=dict)
    """Whole names, with no wildcards. They come last, and win over `renames`."""
    places: Mapping[str, str] = field(default_factory=dict)
    """The file and the line of each edit that is no flag, by its entry in `described`."""
    file: Mapping[str, Any] = field(default_factory=dict)
    """The content of the mapping file."""

    @classmethod
    def of_flags(cls, renames: Mapping[str, str], drops: tuple[str, ...]) -> Self:
        for old, new in renames.items():
            try:
                check_wildcards(old, new)
            except ValueError as fault:
                raise UsageError(f"--rename: {fault}") from None
        return cls(renames, drops)

    def __bool__(self) -> bool:
        return bool(self.renames or self.drops or self.steps or self.found)

    @property
    def described(self) -> list[str]:
        """The user's edits, in the order in which they apply."""
        renames = (describe_rename(old, new) for old, new in self.renames.items())
        return [*renames, *map(str, self.steps), *map(describe_drop, self.drops)]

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
        editor = _Editor(tensors, shown or {}, top, self.places)
        editor.rename(self.renames)
        for step in self.steps:
            editor.operate(step)
        editor.drop(self.drops)
        editor.adopt(self.found)
        return editor.finish()


def describe_rename(old: str, new: str) -> str:
    return f"rename {old}={new}"


def describe_drop(glob: str) -> str:
    return f"drop {glob}"


@dataclass(eq=False)
class _Entry:
    key: str
    tensor: Tensor
    stored: str
    name: str
    shown: str

    @property
    def spellings(self) -> list[str]:
        """A made tensor has no name in the file."""
        names = [self.name, self.shown]
        return [self.stored, *names] if self.key == self.stored else names


class _Editor:
    def __init__(
        self,
        tensors: Mapping[str, Tensor],
        shown: Mapping[str, str],
        top: str,
        places: Mapping[str, str],
    ) -> None:
        self._entries = [_Entry(n, t, n, n, shown.get(n, n)) for n, t in tensors.items()]
        self._top, self._places = top, places
        self._dropped: list[_Entry] = []
        self._steps: list[Step] = []
        self._refusals = Refusals()

    def rename(self, renames: Mapping[str, str]) -> None:
        """Renames act at once, so two names can swap. One that is left over acts on the results."""
        pending = {Pattern(old): new for old, new in renames.items()}
        while used := self._rename_once(pending):
            pending = {old: new for old, new in pending.items() if old not in used}
        for old, new in pending.items():
            self._refuse_unmatched(describe_rename(old.text, new), old.text)

    def operate(self, step: Step) -> None:
        pattern = Pattern(step.sources[0])
        matches = [(each, match) for each in self._entries if (match := self._match(pattern, each))]
        if not matches:
            self._refuse_unmatched(str(step), pattern.text)
        by_name = {name: each for each in self._entries for name in (each.shown, each.name)}
        with self._refusals.collecting():
            for first, match in matches:
                owner = by_name.get(first.name.rpartition("/")[0])
                if owner and owner.tensor.shape != first.tensor.shape:  # such as Adafactor's slots
                    self._name(first, match.filled(step.targets[0]))
                    continue
                others = [match.filled(source) for source in step.sources[1:]]
                if absent := [name for name in others if name not in by_name]:
                    raise self._unmatched(str(step), absent[0])
                self._replace([first, *(by_name[name] for name in others)], step, match)

    def drop(self, globs: Sequence[str]) -> None:
        for glob in globs:
            names = ((each, (each.stored, each.name, each.shown)) for each in self._entries)
            matched = [each for each, known in names if any(covers(glob, name) for name in known)]
            if not matched:
                self._refuse_unmatched(describe_drop(glob), glob)
            self._dropped += matched
        dropped = set(self._dropped)
        self._entries = [each for each in self._entries if each not in dropped]

    def adopt(self, found: Mapping[str, str]) -> None:
        """An optimizer slot lies in its variable's scope, and follows it."""
        for entry in self._entries if found else ():
            for name in entry.spellings:
                variable = name
                while variable and variable not in found:
                    variable = variable.rpartition("/")[0]
                if variable:
                    entry.name = found[variable] + name.removeprefix(variable)
                    break

    def finish(self) -> Edited:
        owners = defaultdict(list)
        for entry in self._entries:
            owners[entry.name].append(entry.stored)
        if shared := sorted(name for name, stored in owners.items() if len(stored) > 1):
            more = f", and so for {len(shared) - 1} more" if shared[1:] else ""
            self._refusals.add(
                f"{' and '.join(owners[shared[0]][:2])} would both be called {shared[0]}{more}",
                hint="rename or drop one of them",
            )
        self._refusals.raise_if_any()
        return Edited(
            {each.name: each.tensor for each in self._entries},
            {each.name: each.stored for each in self._entries},
            {e.key: e.name for e in (*self._dropped, *self._entries) if e.key != e.name},
            {each.key: each.name for each in self._dropped},
            self._steps,
        )

    def _rename_once(self, renames: Mapping[Pattern, str]) -> set[Pattern]:
        """Of the renames that match a tensor, the one that names most of it counts."""
        used = set()
        for entry in self._entries:
            if matches := [(match, old) for old in renames if (match := self._match(old, entry))]:
                match, old = min(matches, key=lambda each: (len(each[0].rest), each[1].wildcards))
                self._name(entry, match.filled(renames[old]))
                used.add(old)
        return used

    def _match(self, pattern: Pattern, entry: _Entry) -> Match | None:
        """What is written without the top scope stays within it."""
        if match := pattern.match(entry.name):
            return match
        match = pattern.match(entry.shown)
        return match and replace(match, top=self._top)

    def _name(self, entry: _Entry, name: str) -> None:
        entry.name, entry.shown = name, name.removeprefix(self._top)

    def _replace(self, sources: Sequence[_Entry], step: Step, match: Match) -> None:
        try:
            results = step.results([each.tensor for each in sources])
        except ValueError as misfit:
            shapes = " and ".join(f"{each.shown} {each.tensor.shape}" for each in sources)
            message = f"{self._label(str(step))} does not fit {shapes}: {misfit}"
            raise SourceError(message) from None
        made = []
        for index, (target, tensor) in enumerate(zip(step.targets, results, strict=True)):
            key = f"result {index} of step {len(self._steps)}"
            made.append(_Entry(key, tensor, sources[0].stored, "", ""))
            self._name(made[-1], match.filled(target))
        self._entries = [*(each for each in self._entries if each not in sources), *made]
        keys = [each.key for each in sources], [each.key for each in made]
        self._steps.append(Step(step.kind, *keys, step.options))

    def _refuse_unmatched(self, edit: str, pattern: str) -> None:
        with self._refusals.collecting():
            raise self._unmatched(edit, pattern)

    def _unmatched(self, edit: str, pattern: str) -> SourceError:
        near = nearest(pattern, {name for each in self._entries for name in each.spellings})
        part = "" if pattern in edit else f" at {pattern}"
        return SourceError(
            f"{self._label(edit)} matches no tensor{part}",
            hint=near and f"the nearest name is {near}",
        )

    def _label(self, edit: str) -> str:
        """The edit as the user wrote it."""
        if place := self._places.get(edit):
            return f"{place}: {edit}"
        flag, _, value = edit.partition(" ")
        return f"--{flag} {shlex.quote(value)}"
