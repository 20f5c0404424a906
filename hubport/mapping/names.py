"""Patterns for the names of tensors. A slash or a dot parts the levels of a name."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from difflib import get_close_matches
from fnmatch import fnmatchcase
from functools import cached_property

_WILDCARD = re.compile(r"\*\*?")
_SEPARATORS = "./"


@dataclass(frozen=True)
class Match:
    captured: tuple[str, ...]
    """What each wildcard stood for."""
    rest: str
    """The part of the name that lies below the pattern, with its separator."""
    top: str = ""
    """The scope that the name was matched without."""

    def filled(self, template: str) -> str:
        """The name under `template`, whose wildcards take what was captured, in order."""
        captured = iter(self.captured)
        scope = _WILDCARD.sub(lambda _: next(captured), template.rstrip(_SEPARATORS))
        name = scope + self.rest if scope else self.rest[1:]
        return self.top + name.removeprefix(self.top)


@dataclass(frozen=True)
class Pattern:
    """A whole name or a scope. `*` stands for text within one level, and `**` for any text."""

    text: str

    @property
    def wildcards(self) -> int:
        return len(_WILDCARD.findall(self.text))

    def match(self, name: str) -> Match | None:
        if match := self._regex.fullmatch(name):
            *captured, rest = match.groups("")
            return Match(tuple(captured), rest)
        return None

    @cached_property
    def _regex(self) -> re.Pattern[str]:
        scope = re.escape(self.text.rstrip(_SEPARATORS))
        scope = scope.replace(r"\*\*", "(.+?)").replace(r"\*", "([^./]+)")
        return re.compile(f"{scope}([./].+)?")


def check_wildcards(old: str, new: str) -> None:
    if not old.rstrip(_SEPARATORS):
        raise ValueError("the old name is empty")
    if Pattern(new).wildcards > Pattern(old).wildcards:
        raise ValueError(
            f"{new} has more wildcards than {old}, so nothing says what they stand for"
        )


def covers(glob: str, name: str) -> bool:
    """Whether `glob` matches the name, or a scope that it lies in."""
    below = f"{glob.rstrip(_SEPARATORS)}[./]*"
    return name == glob or fnmatchcase(name, glob) or fnmatchcase(name, below)


def scopes_of(name: str) -> list[str]:
    """From the widest, down to the name itself."""
    return [name[: end.start()] for end in re.finditer(r"(?<=.)[./]|$", name)]


def with_any_layer(name: str) -> str:
    """The name with `*` for each layer number."""
    return re.sub(r"(?<=[._/])\d+(?=[./])", "*", name)


def nearest(pattern: str, names: Collection[str]) -> str | None:
    """The name or the scope that a pattern which matches nothing was most likely meant for."""
    spellings = set(map(with_any_layer, names)) if "*" in pattern else names
    scopes = {scope for name in spellings for scope in scopes_of(name)}
    return next(iter(get_close_matches(pattern, scopes, n=1, cutoff=0.3)), None)
