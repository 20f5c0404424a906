"""What a stage of the comparison found. The findings of all stages add up to the report."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from hubport.parity.report import Aspect, Check, Example, Report, failing_as
from hubport.reference.workers.listing import Listing
from hubport.reference.workers.recording import Recording

ITEM_SHOWN = 60


@dataclass
class Findings:
    checks: list[Check] = field(default_factory=list)
    exceptions: list[str] = field(default_factory=list)
    """Differences that were shown to be of a known, harmless kind."""
    warnings: list[str] = field(default_factory=list)
    """What will hurt a user who does the usual thing, though the conversion is right."""
    unproved: list[str] = field(default_factory=list)
    """What the folder has that the comparison could neither confirm nor fault."""
    coverage: Counter[str] = field(default_factory=Counter)
    """How much was compared, under a plural noun such as `embedding rows`."""
    notes: list[str] = field(default_factory=list)
    differing_texts: list[Example] = field(default_factory=list)
    own_inputs: list[Example] = field(default_factory=list)

    @classmethod
    def of(cls, name: str, passed: bool, detail: str) -> Self:
        return cls([Check(name=name, passed=passed, detail=detail)])

    def __iadd__(self, other: "Findings") -> Self:
        for name, found in vars(other).items():
            setattr(self, name, getattr(self, name) + found)
        return self

    def about(self, aspect: Aspect) -> Self:
        """Have the checks that have no aspect yet count towards this one."""
        self.checks = [c.model_copy(update={"aspect": c.aspect or aspect}) for c in self.checks]
        return self

    def add_stage(
        self, name: str, aspect: Aspect, stage: Callable[[], "Findings"], folder: Path
    ) -> None:
        """Add what `stage` finds. If it raises, that is a failed check under this name."""
        with failing_as(name, self.checks, folder):
            self += stage()
        self.about(aspect)

    @property
    def passed(self) -> bool:
        return all(check.passed for check in self.checks)

    def hold_for(self, aspect: Aspect) -> bool:
        return all(check.passed for check in self.checks if check.aspect == aspect)

    def report(self, original: Recording, device: str) -> Report:
        if device != original.device:
            device += f" (the original on {original.device})"
        return Report(
            reference=original.reference,
            device=device,
            patches=original.disclosures.patches,
            rounding_drift=original.rounding_drift,
            **vars(self),
        )


def first_fault(name: str, faults: Iterable[str], agreement: str) -> Findings:
    """`agreement` is the detail of a check that found none."""
    fault = next(iter(faults), None)
    return Findings.of(name, fault is None, fault or agreement)


def first_difference(ours: Sequence[object], theirs: Sequence[object]) -> int:
    agreeing = [one == other for one, other in zip(ours, theirs, strict=False)]
    return [*agreeing, False].index(False)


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
