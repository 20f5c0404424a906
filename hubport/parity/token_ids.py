"""Comparing token ids, from raw text."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from hubport.parity.excuses import excuse
from hubport.parity.report import Check
from hubport.parity.target import Aliases
from hubport.reference.workers.recording import Probe

TEXT_SHOWN = 60
IDS_SHOWN = 6
EXCUSED_SHARE = 0.05
"""More exceptions than this share of the probes are no exception, and fail."""


@dataclass(frozen=True)
class TokenComparison:
    """A loaded tokenizer against the original's ids for the same texts."""

    tokenizer: Any
    probes: Sequence[Probe]
    aliases: Aliases | None

    def check_ids(self, name: str = "token ids") -> tuple[Check, list[str]]:
        """Return the check, and a line for each kind of exception that it allowed."""
        excused, wrong = defaultdict(list), []
        for probe in self.probes:
            if (ids := self._ids(probe)) == probe.ids:
                continue
            if reason := self._excuse(probe):
                excused[reason].append(probe)
            else:
                wrong.append(describe_difference(_quoted(probe), ids, probe.ids))
        total, exceptions = len(self.probes), sum(map(len, excused.values()))
        detail = f"{total - exceptions - len(wrong)} of {total} texts equal"
        if exceptions:
            detail += f", {exceptions} with a known exception"
        if wrong:
            detail += f"; the first to differ is {wrong[0]}"
        passed = not wrong and exceptions <= EXCUSED_SHARE * total
        return Check(name=name, passed=passed, detail=detail), [
            f"{reason}: {len(probes)} of {total} texts, such as {_quoted(probes[0])}"
            for reason, probes in excused.items()
        ]

    def agrees_on(self, probe: Probe) -> bool:
        return self._ids(probe) == probe.ids

    def _ids(self, probe: Probe) -> list[int]:
        return _folded(self.tokenizer(*probe.text, verbose=False)["input_ids"], self.aliases)

    def _excuse(self, probe: Probe) -> str | None:
        """An exception concerns the segmentation alone: the pieces must still get the same ids."""
        if probe.pieces is None:
            return None
        framing = set(self.tokenizer(*[""] * len(probe.text))["input_ids"])
        piece_ids = _folded(self.tokenizer.convert_tokens_to_ids(probe.pieces), self.aliases)
        if piece_ids != [each for each in probe.ids if each not in framing]:
            return None
        text = probe.text[0] if len(probe.text) == 1 else (probe.text[0], probe.text[1])
        return excuse(self.tokenizer, text, probe.pieces)


def bare_ids(tokenizer: Any, text: str, aliases: Aliases | None) -> list[int]:
    """Without the special tokens around the text, and with <unk> for each of its aliases."""
    return _folded(tokenizer(text, add_special_tokens=False, verbose=False)["input_ids"], aliases)


def _folded(ids: Sequence[int], aliases: Aliases | None) -> list[int]:
    return [aliases.unk if aliases and each >= aliases.first else each for each in ids]


def first_difference(ours: Sequence[object], theirs: Sequence[object]) -> int:
    agreeing = [one == other for one, other in zip(ours, theirs, strict=False)]
    return [*agreeing, False].index(False)


def describe_difference(source: str, ours: list[int], theirs: list[int]) -> str:
    at = first_difference(ours, theirs)
    shown = slice(at, at + IDS_SHOWN)
    return f"{source}, from token {at}: {ours[shown]} for the original's {theirs[shown]}"


def compare_texts(name: str, ours: Iterable[str], theirs: Sequence[str], agreement: str) -> Check:
    """`agreement` follows the count of equal texts, as in "3 of 4 texts equal"."""
    wrong = [(one, other) for one, other in zip(ours, theirs, strict=True) if one != other]
    detail = f"{len(theirs) - len(wrong)} of {len(theirs)} {agreement}"
    if wrong:
        one, other = (text[:TEXT_SHOWN] for text in wrong[0])
        detail += f"; the first to differ is {one!r} for the original's {other!r}"
    return Check(name=name, passed=not wrong, detail=detail)


def _quoted(probe: Probe) -> str:
    return " + ".join(
        repr(text if len(text) <= TEXT_SHOWN else text[:TEXT_SHOWN] + "…") for text in probe.text
    )
