"""Comparing token ids, from raw text."""

from collections.abc import Iterable, Sequence
from typing import Any

from hubport.parity.findings import Findings, first_difference
from hubport.parity.report import Example
from hubport.parity.target import Aliases
from hubport.parity.ties import TIE, is_tie
from hubport.reference.workers.recording import Probe

TEXT_SHOWN = 60
IDS_SHOWN = 6
EXCUSED_SHARE = 0.05
"""More exceptions than this share of the probes are no exception, and fail."""


def compare_ids(
    name: str, tokenizer: Any, probes: Sequence[Probe], aliases: Aliases | None
) -> Findings:
    """A loaded tokenizer against the original's ids for the same texts."""
    tied, wrong, examples = [], [], []
    for probe in probes:
        if (ids := ids_of(tokenizer, probe, aliases)) == probe.ids:
            continue
        if _is_excused(tokenizer, probe, aliases):
            tied.append(_quoted(probe))
        else:
            wrong.append(describe_difference(_quoted(probe), ids, probe.ids))
            examples.append(token_difference(tokenizer, probe, aliases))
    total = len(probes)
    detail = f"{total - len(tied) - len(wrong)} of {total} texts equal"
    if tied:
        detail += f", {len(tied)} with a known exception"
    if wrong:
        detail += f"; the first to differ is {wrong[0]}"
    findings = Findings.of(name, not wrong and len(tied) <= EXCUSED_SHARE * total, detail)
    findings.differing_texts = examples
    if tied:
        findings.exceptions.append(f"{TIE}: {len(tied)} of {total} texts, such as {tied[0]}")
    return findings


def token_difference(tokenizer: Any, probe: Probe, aliases: Aliases | None) -> Example:
    """The tokens of both sides, around the first that differs."""
    ids = ids_of(tokenizer, probe, aliases)
    start = max(0, first_difference(ids, probe.ids) - 1)

    def shown(ids: list[int]) -> str:
        window = ids[start : start + IDS_SHOWN]
        tokens = (tokenizer.convert_ids_to_tokens(n) if n < len(tokenizer) else n for n in window)
        return " ".join(map(str, tokens))

    return Example(input=_quoted(probe), original=shown(probe.ids), converted=shown(ids))


def _is_excused(tokenizer: Any, probe: Probe, aliases: Aliases | None) -> bool:
    """A tie concerns the segmentation alone: the original's pieces must still get the same ids."""
    if probe.pieces is None:
        return False
    framing = set(tokenizer(*[""] * len(probe.text))["input_ids"])
    piece_ids = _folded(tokenizer.convert_tokens_to_ids(probe.pieces), aliases)
    has_same_ids = piece_ids == [each for each in probe.ids if each not in framing]
    return has_same_ids and is_tie(tokenizer, probe.text, probe.pieces)


def ids_of(tokenizer: Any, probe: Probe, aliases: Aliases | None) -> list[int]:
    """With <unk> for each of its aliases."""
    return _folded(tokenizer(*probe.text, verbose=False)["input_ids"], aliases)


def bare_ids(tokenizer: Any, text: str, aliases: Aliases | None) -> list[int]:
    """Likewise, and without the special tokens around the text."""
    return _folded(tokenizer(text, add_special_tokens=False, verbose=False)["input_ids"], aliases)


def _folded(ids: Sequence[int], aliases: Aliases | None) -> list[int]:
    return [aliases.unk if aliases and each >= aliases.first else each for each in ids]


def describe_difference(source: str, ours: list[int], theirs: list[int]) -> str:
    at = first_difference(ours, theirs)
    shown = slice(at, at + IDS_SHOWN)
    return f"{source}, from token {at}: {ours[shown]} for the original's {theirs[shown]}"


def compare_texts(name: str, ours: Iterable[str], theirs: list[str], agreement: str) -> Findings:
    """`agreement` follows the count of equal texts, as in "3 of 4 texts equal"."""
    wrong = [(one, other) for one, other in zip(ours, theirs, strict=True) if one != other]
    detail = f"{len(theirs) - len(wrong)} of {len(theirs)} {agreement}"
    if wrong:
        one, other = (text[:TEXT_SHOWN] for text in wrong[0])
        detail += f"; the first to differ is {one!r} for the original's {other!r}"
    return Findings.of(name, not wrong, detail)


def _quoted(probe: Probe) -> str:
    return " + ".join(
        repr(text if len(text) <= TEXT_SHOWN else text[:TEXT_SHOWN] + "…") for text in probe.text
    )
