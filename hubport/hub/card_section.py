"""Merges hubport's card into a README.md that may be someone else's."""

import re
from dataclasses import dataclass
from typing import Any

import yaml

from hubport.errors import UsageError

SECTION_START = "<!-- hubport:start -->"
SECTION_END = "<!-- hubport:end -->"

Metadata = dict[str, Any]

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


def read_metadata(card: str) -> Metadata:
    metadata = _parse(_Card.split(card).header)
    if metadata is None:
        raise UsageError(
            "the metadata at the top of README.md is not a YAML mapping",
            hint="correct it, so that hubport can add to it",
        )
    return metadata


def has_own_text(card: str) -> bool:
    """Whether anything was written outside hubport's section."""
    body = _Card.split(card).body.strip()
    return not (body.startswith(SECTION_START) and body.endswith(SECTION_END))


def merge_card(existing: str | None, ours: str) -> str:
    """`existing` with our section and metadata in it, and every other byte as it was."""
    if existing is None or not existing.strip():
        return ours
    card = _Card.split(existing)
    before = read_metadata(existing)
    after = before | {
        key: _merge_value(before.get(key), value) for key, value in read_metadata(ours).items()
    }
    body = _with_section(card.body, _Card.split(ours).body.strip())
    if after == before:
        front_matter = card.opening + card.header + card.closing
    else:
        header = _edit_header(card.header, before, after)
        front_matter = (card.opening or "---\n") + header + (card.closing or "---\n")
    return _ending_line(front_matter) + body


def _merge_value(theirs: object, ours: object) -> object:
    """Lists, such as tags, grow. A single value, such as the licence, is replaced."""
    if theirs is None or not (isinstance(theirs, list) or isinstance(ours, list)):
        return ours
    kept = theirs if isinstance(theirs, list) else [theirs]
    new = [item for item in (ours if isinstance(ours, list) else [ours]) if item not in kept]
    return kept + new if new else theirs


def _with_section(body: str, section: str) -> str:
    markers = list(_MARKER_LINE.finditer(body))
    if not markers:
        return f"{_ending_line(body)}\n{section}\n"
    if [marker[0] for marker in markers] != [SECTION_START, SECTION_END]:
        raise UsageError(
            "cannot tell which part of the repo's README.md is hubport's",
            hint=f"leave one {SECTION_START} line and one {SECTION_END} line after it, or neither",
        )
    start, end = markers
    return body[: start.start()] + section + body[end.end() :]


def _edit_header(header: str, before: Metadata, after: Metadata) -> str:
    """Rewrite only the keys that change, so that comments and layout survive elsewhere."""
    edited = header
    for key, value in after.items():
        if key in before and before[key] == value:
            continue
        # The key's line, and the indented lines and list items that continue it.
        entry = re.compile(rf"^{re.escape(key)}[ \t]*:.*\n(?:[ \t-].*\n)*", re.MULTILINE)
        found = entry.search(edited)
        start, end = found.span() if found else (len(edited), len(edited))
        edited = edited[:start] + _dump({key: value}) + edited[end:]
    # YAML has spellings that a line-wise edit gets wrong, such as anchors and flow style.
    return edited if _parse(edited) == after else _dump(after)


def _parse(header: str) -> Metadata | None:
    try:
        metadata = yaml.safe_load(header) or {}
    except (yaml.YAMLError, ValueError):
        return None
    return metadata if isinstance(metadata, dict) else None


def _dump(metadata: Metadata) -> str:
    return yaml.safe_dump(metadata, sort_keys=False, allow_unicode=True)


def _ending_line(text: str) -> str:
    return text if not text or text.endswith("\n") else text + "\n"
