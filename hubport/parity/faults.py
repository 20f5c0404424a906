"""Checks that look for faults one after another, and name the first."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from hubport.parity.findings import Findings
from hubport.reference.workers.listing import Listing

ITEM_SHOWN = 60


def first_fault(name: str, faults: Iterable[str], agreement: str) -> Findings:
    """`agreement` is the detail of a check that found none."""
    fault = next(iter(faults), None)
    return Findings.of(name, fault is None, fault or agreement)


def differences(
    ours: Sequence[Any], original: Listing, place: Callable[[int], str]
) -> Iterator[str]:
    """The first difference between two lists, if any. `place` puts an index into words."""
    where = original.first_difference(ours)
    if where is None:
        return
    if len(where) > 1:
        yield f"something from {place(where[0])} to {place(where[-1])} is not as in the original"
        return
    at = where.start
    found = f"{ours[at]!r:.{ITEM_SHOWN}}" if at < len(ours) and ours[at] is not None else "missing"
    if at >= original.count:
        yield f"{place(at)} is {found}, and the original has only {original.count:,}"
    elif (theirs := original.item(at)) is None:
        yield f"{place(at)} is {found}, unlike the original's"
    else:
        theirs = tuple(theirs) if isinstance(theirs, list) else theirs
        yield f"{place(at)} is {found}, and the original's is {theirs!r:.{ITEM_SHOWN}}"
