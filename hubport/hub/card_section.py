"""Merges hubport's card into a README.md that may be someone else's."""

import json
import re
from collections.abc import Collection
from dataclasses import dataclass
from difflib import SequenceMatcher

from hubport.errors import UsageError
from hubport.hub.card_yaml import Metadata, dump_yaml, load_metadata, set_value

SECTION_START = "<!-- hubport:start -->"
SECTION_END = "<!-- hubport:end -->"
PROSE_MARKERS = {
    side: (f"<!-- hubport:author-{side}:start -->", f"<!-- hubport:author-{side}:end -->")
    for side in ("above", "below")
}
"""Around the author's own text on the Hub, so that a later publish can replace it."""

COPIED_SHARE = 0.8
_WHOLE = ("model-index",)
"""Lists that are replaced: an old result must not stand beside its correction."""
_BOM = "\ufeff"
_FRONT_MATTER = re.compile(
    r"(\ufeff?\s*---[ \t]*\r?\n)(.*?)(^---[ \t]*(?:\r?\n|\Z))", re.DOTALL | re.MULTILINE
)
_MARKER_LINE = re.compile(rf"^({SECTION_START}|{SECTION_END})(?=[ \t]*\r?$)", re.MULTILINE)


@dataclass(frozen=True)
class Card:
    """A README.md in four parts that add up to its exact text."""

    opening: str
    header: str
    closing: str
    body: str

    @classmethod
    def split(cls, text: str) -> "Card":
        found = _FRONT_MATTER.match(text)
        if not found:
            return cls("", "", "", text)
        return cls(found[1], found[2], found[3], text[found.end() :])

    def around_section(self) -> tuple[str, str, str]:
        """The body before hubport's section, that with its markers, and the rest."""
        markers = list(_MARKER_LINE.finditer(self.body))
        if not markers:
            return self.body, "", ""
        if [marker[0] for marker in markers] != [SECTION_START, SECTION_END]:
            raise UsageError(
                "cannot tell which part of the README.md is hubport's",
                hint=f"leave one {SECTION_START} line and one {SECTION_END} line after it, "
                "or neither",
            )
        start, end = markers[0].start(), markers[1].end()
        return self.body[:start], self.body[start:end], self.body[end:]


def new_card(metadata: Metadata, body: str) -> str:
    return f"---\n{dump_yaml(metadata)}---\n\n{SECTION_START}\n{body}\n{SECTION_END}\n"


def read_metadata(card: str) -> Metadata:
    try:
        return load_metadata(Card.split(card).header)
    except ValueError as error:
        raise UsageError(
            f"the metadata at the top of README.md is not a YAML mapping: {error!s:.200}",
            hint="correct it, so that hubport can add to it",
        ) from None


def prose_blocks(card: str) -> dict[str, str]:
    """The author's marked texts, by the side of hubport's section on which they were put."""
    found = {side: _block(side).search(card) for side in PROSE_MARKERS}
    return {side: block[0].replace("\r\n", "\n") for side, block in found.items() if block}


def _block(side: str) -> re.Pattern[str]:
    return re.compile("^{}.*?^{}".format(*PROSE_MARKERS[side]), re.DOTALL | re.MULTILINE)


def merge_card(existing: str | None, ours: str, keep: Collection[str] = ()) -> str:
    """`existing` with our section, prose and metadata in it, and every other byte as it was.

    The keys in `keep` are only added, and never replaced.
    """
    if existing is None or not existing.removeprefix(_BOM).strip():
        return ours
    if existing.startswith(_BOM):
        return _BOM + merge_card(existing.lstrip(_BOM), ours, keep)
    card = Card.split(existing)
    newline = "\r\n" if existing.partition("\n")[0].endswith("\r") else "\n"
    theirs = read_metadata(existing)
    wanted = {k: v for k, v in read_metadata(ours).items() if not (k in keep and theirs.get(k))}
    header = _with_metadata(card.header, theirs, wanted, newline)
    body = _with_section(card, ours, newline)
    fence = f"---{newline}" if header else ""
    return (card.opening or fence) + header + _ending_line(card.closing or fence, newline) + body


def _with_metadata(header: str, theirs: Metadata, ours: Metadata, newline: str) -> str:
    for key, value in ours.items():
        merged = value if key in _WHOLE else _merge_value(theirs.get(key), value)
        if key in theirs and merged == theirs[key]:
            continue
        try:
            header = set_value(header, key, merged, newline)
        except ValueError:
            raise UsageError(
                f"cannot change {key} in the metadata of README.md and leave the rest as it is",
                hint=f"edit it so that {key} has {json.dumps(value, ensure_ascii=False)}",
            ) from None
    return header


def _merge_value(theirs: object, ours: object) -> object:
    """Lists, such as tags, grow. A single value, such as the licence, is replaced."""
    if theirs is None or not (isinstance(theirs, list) or isinstance(ours, list)):
        return ours
    kept = theirs if isinstance(theirs, list) else [theirs]
    new = [item for item in (ours if isinstance(ours, list) else [ours]) if item not in kept]
    return kept + new if new else theirs


def _with_section(card: Card, ours: str, newline: str) -> str:
    before, old, after = card.around_section()
    if not old:
        before, after = _ending_line(before, newline) + newline, newline
    _, section, _ = Card.split(ours).around_section()
    parts = {"above": before, "below": after}
    blocks = prose_blocks(ours)
    for side in PROSE_MARKERS if blocks else ():
        own, block = parts[side], blocks.get(side, "")
        text = block.partition("\n")[2].rpartition("\n")[0].strip()
        if found := _block(side).search(own):
            parts[side] = own[: found.start()] + _in(newline, block) + own[found.end() :]
        elif _in(newline, text) not in card.body:  # it may have been copied from this very card
            parts[side] = newline if _is_earlier_copy(own, text) else own
            section = f"{block}\n\n{section}" if side == "above" else f"{section}\n\n{block}"
    return parts["above"] + _in(newline, section) + parts["below"]


def _is_earlier_copy(own: str, text: str) -> bool:
    """Whether the author took the repo's `own` text and edited it, so that it would stand twice."""
    old, new = own.split(), text.split()
    kept = sum(run.size for run in SequenceMatcher(None, old, new, False).get_matching_blocks())
    return kept > COPIED_SHARE * len(old) > 0


def _in(newline: str, text: str) -> str:
    return re.sub(r"\r?\n", newline, text)


def _ending_line(text: str, newline: str) -> str:
    return text if not text or text.endswith("\n") else text + newline
