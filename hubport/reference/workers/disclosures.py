"""What a worker did not get from the checkpoint and the original's own code.

Both sides agree on whatever they were told alike, so parity cannot prove it. A worker therefore
gets such a value only through `hint`, which notes that it was taken, and the report's `unproved` is
made from those notes. A process runs one original, so the notes are the module's own.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Mapping

from .packing import packable


@packable
@dataclass
class Disclosures:
    taken: list[str] = field(default_factory=list)
    """The keys of the hints that the worker read."""
    assumptions: list[str] = field(default_factory=list)
    patches: list[str] = field(default_factory=list)


_hints: Mapping[str, Any] = {}
_noted = Disclosures()


def begin(hints: Mapping[str, Any]) -> Disclosures:
    """Offer these hints to one original. The result fills up while it loads and runs."""
    global _hints, _noted
    _hints, _noted = hints, Disclosures()
    return _noted


def hint(key: str, default: Any = None) -> Any:
    """Take a value from the converter or the user, which the report then lists as unproved.

    Call it only where the checkpoint does not say. Returns `default` if no such hint was offered.
    """
    if key not in _hints:
        return default
    _note(_noted.taken, key)
    return _hints[key]


def peek(key: str, default: Any = None) -> Any:
    """See a hint without taking it, to learn where to look in the original.

    The caller must still take it with `hint` unless the outputs prove what it led to.
    """
    return _hints.get(key, default)


def assume(doubt: str) -> None:
    """Report a guess of the worker's own, in words that follow "The comparison cannot prove"."""
    _note(_noted.assumptions, doubt)


def patch(what: str) -> None:
    """Report a part of the original that was reimplemented, or changed in what it computes."""
    _note(_noted.patches, what)


def _note(notes: list[str], note: str) -> None:
    if note not in notes:
        notes.append(note)
