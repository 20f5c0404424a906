"""What the author wrote for the card: a README of their own, or edits to that of a folder."""

import hashlib
import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from difflib import SequenceMatcher
from pathlib import Path
from typing import Self

from hubport.errors import SourceError, UsageError
from hubport.hub.card_section import (
    PROSE_MARKERS,
    SECTION_END,
    SECTION_START,
    Card,
    merge_card,
    prose_blocks,
    read_metadata,
)
from hubport.hub.card_yaml import dump_yaml
from hubport.progress import Progress
from hubport.tokenization.text import read_text

_MARKERS = re.compile(
    "|".join(f"^{each}\n?" for pair in PROSE_MARKERS.values() for each in pair), re.MULTILINE
)
_TITLE = re.compile(r"^(# |<h1|=+\r?$)", re.MULTILINE)
_UNIT = re.compile(r"(?s:^```.*?^```$)|^.*$", re.MULTILINE)
"""A line, or a whole block of code, of which a few lines would make no sense elsewhere."""


@dataclass(frozen=True)
class Prose:
    header: str = ""
    """The front matter, as it was written."""
    chosen: frozenset[str] = frozenset()
    """Those of its keys that are the author's, and not left from an earlier card."""
    above: str = ""
    below: str = ""

    @classmethod
    def of_readme(cls, path: Path) -> Self:
        text = _read(path)
        card = Card.split(text)
        above, _, below = (_MARKERS.sub("", part).strip("\n") for part in card.around_section())
        return cls(card.header, frozenset(read_metadata(text)), above, below)

    @classmethod
    def of_edited(
        cls, path: Path, digest: str | None, as_written: Iterable[str], progress: Progress
    ) -> Self:
        """A card that hubport wrote. `as_written` are the forms that it may have had then."""
        prose, text, cards = cls.of_readme(path), _read(path), list(as_written)
        written = read_metadata(cards[0])
        chosen = {k: v for k, v in read_metadata(text).items() if written.get(k) != v}
        prose = replace(prose, header=dump_yaml(chosen) if chosen else "", chosen=frozenset(chosen))
        if not (section := section_of(text)) or digest_of(text) == digest:
            return prose
        if pristine := next((card for card in cards if digest_of(card) == digest), None):
            progress.notice(
                f"hubport writes its section of {path.name} anew. What was added there is kept, "
                "above or below it"
            )
            return prose.with_additions(section_of(pristine), section)
        if digest:
            raise UsageError(
                f"{path} was edited inside the section that another version of hubport wrote",
                hint=f"move your text out, and delete all from {SECTION_START} to {SECTION_END}",
            )
        progress.notice(f"Of {path}, only text outside hubport's markers is kept")
        return prose

    def with_additions(self, pristine: str, edited: str) -> Self:
        """What stands before the first heading of the second level goes above."""
        old, new = _UNIT.findall(pristine), _UNIT.findall(edited)
        first = next((n for n, line in enumerate(old[2:], 2) if line.startswith("## ")), len(old))
        sides = {"above": [self.above], "below": [self.below]}
        for kind, at, _, start, end in SequenceMatcher(None, old, new, False).get_opcodes():
            if kind in ("insert", "replace"):
                sides["above" if at <= first else "below"].append("\n".join(new[start:end]))
        above, below = (_joined(sides["above"]), _joined([*sides["below"][1:], self.below]))
        return replace(self, above=above, below=below)

    def around(
        self, card: str, title: str | None, overruled: Iterable[str], *, marked: bool
    ) -> str:
        """`card` with this text around its section. Its metadata wins for the `overruled` keys."""
        above, below = self.above, self.below
        if above and title and not _TITLE.search(above):
            above = f"# {title}\n\n{above}"
        if marked:
            above, below = (
                text and "\n".join([PROSE_MARKERS[side][0], text, PROSE_MARKERS[side][1]])
                for side, text in (("above", above), ("below", below))
            )
        body = _joined([above, f"{SECTION_START}\n{SECTION_END}", below])
        own = f"---\n{self.header}---\n\n{body}\n"
        return merge_card(own, card, keep=self.chosen - {*overruled, "tags", "library_name"})


def has_own_title(card: str) -> bool:
    """Whether a repo's card has a title outside hubport's section."""
    return bool(_TITLE.search(Card.split(card).around_section()[0]))


def has_own_text(card: str) -> bool:
    """Whether it has any text above that section that no publish has put there."""
    above = Card.split(card).around_section()[0].replace("\r\n", "\n")
    return bool(above.replace(prose_blocks(card).get("above", ""), "").strip())


def section_of(card: str) -> str:
    return Card.split(card).around_section()[1]


def digest_of(card: str) -> str:
    return hashlib.sha256(section_of(card).encode()).hexdigest()


def _joined(texts: Iterable[str]) -> str:
    return "\n\n".join(text.strip("\n") for text in texts if text.strip())


def _read(path: Path) -> str:
    try:
        return read_text(path)
    except SourceError as error:
        raise UsageError(f"cannot read the card's text: {error.message}", hint=error.hint) from None
