"""Merges hubport's card into a README.md that may be someone else's."""

import json
import re
from dataclasses import dataclass

from hubport.errors import UsageError
from hubport.hub.card_yaml import Metadata, dump_yaml, load_metadata, set_value

SECTION_START = "<!-- hubport:start -->"
SECTION_END = "<!-- hubport:end -->"

_BOM = "\ufeff"
_FRONT_MATTER = re.compile(
    r"(\ufeff?\s*---[ \t]*\r?\n)(.*?)(^---[ \t]*(?:\r?\n|\Z))", re.DOTALL | re.MULTILINE
)
_MARKER_LINE = re.compile(rf"^({SECTION_START}|{SECTION_END})(?=[ \t]*\r?$)", re.MULTILINE)


@dataclass(frozen=True)
class _Card:
    """A README.md in four parts that add up to its exact text."""

    opening: str
    header: str
    closing: str
    body: str

    @classmethod
    def split(cls, text: str) -> "_Card":
        found = _FRONT_MATTER.match(text)
        if not found:
            return cls("", "", "", text)
        return cls(found[1], found[2], found[3], text[found.end() :])


def new_card(metadata: Metadata, body: str) -> str:
    return f"---\n{dump_yaml(metadata)}---\n\n{SECTION_START}\n{body}\n{SECTION_END}\n"


def read_metadata(card: str) -> Metadata:
    try:
        return load_metadata(_Card.split(card).header)
    except ValueError as error:
        raise UsageError(
            f"the metadata at the top of README.md is not a YAML mapping: {error!s:.200}",
            hint="correct it, so that hubport can add to it",
        ) from None


def has_own_text(card: str) -> bool:
    """Whether anything was written outside hubport's section."""
    body = _Card.split(card.removeprefix(_BOM)).body.strip()
    return not (body.startswith(SECTION_START) and body.endswith(SECTION_END))


def merge_card(existing: str | None, ours: str) -> str:
    """`existing` with our section and metadata in it, and every other byte as it was."""
    if existing is None or not existing.removeprefix(_BOM).strip():
        return ours
    if existing.startswith(_BOM):
        return _BOM + merge_card(existing.lstrip(_BOM), ours)
    card = _Card.split(existing)
    newline = "\r\n" if existing.partition("\n")[0].endswith("\r") else "\n"
    header = _with_metadata(card.header, read_metadata(existing), read_metadata(ours), newline)
    body = _with_section(card.body, _Card.split(ours).body.strip(), newline)
    fence = f"---{newline}" if header else ""
    return (card.opening or fence) + header + _ending_line(card.closing or fence, newline) + body


def _with_metadata(header: str, theirs: Metadata, ours: Metadata, newline: str) -> str:
    for key, value in ours.items():
        merged = _merge_value(theirs.get(key), value)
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


def _with_section(body: str, section: str, newline: str) -> str:
    section = re.sub(r"\r?\n", newline, section)
    markers = list(_MARKER_LINE.finditer(body))
    if not markers:
        return _ending_line(body, newline) + newline + section + newline
    if [marker[0] for marker in markers] != [SECTION_START, SECTION_END]:
        raise UsageError(
            "cannot tell which part of the repo's README.md is hubport's",
            hint=f"leave one {SECTION_START} line and one {SECTION_END} line after it, or neither",
        )
    start, end = markers
    return body[: start.start()] + section + body[end.end() :]


def _ending_line(text: str, newline: str) -> str:
    return text if not text or text.endswith("\n") else text + newline
