"""Text files that an editor has changed: the notes on them, and the copies for the reference.

The original frameworks take a byte-order mark for part of the first token, and a blank line for a
token or a fault. So the reference reads a cleaned copy.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import Enum, auto
from pathlib import Path

from hubport.errors import SourceError
from hubport.tokenization.text import (
    BLANK,
    decoded,
    read_bytes,
    read_json,
    tidy,
    with_line_feeds,
    without_mark,
)

_BLANK_LINE = re.compile(rb"^[ \t\r]*\n", re.MULTILINE)


class Text(Enum):
    """The kinds of text file. Their original readers tolerate different flaws."""

    JSON = auto()
    LIST = auto()
    """Names, among which blank lines are skipped."""
    TABLE = auto()
    """An entry on each line: a fairseq dictionary, or BPE codes."""
    MERGES = auto()
    """A table whose reader drops whatever follows the last line feed."""
    TOKENS = auto()
    """A WordPiece vocabulary, in which every line takes an id."""


@dataclass
class TextFiles:
    copies: dict[Path, bytes] = field(default_factory=dict)
    """What the reference reads in place of each file."""
    misread: list[Path] = field(default_factory=list)
    """The files that the original would not read as they were meant."""

    def examine(self, path: Path, kind: Text) -> Iterator[str]:
        """Keep a cleaned copy of the file if it needs one, and give the notes on it."""
        content = read_bytes(path)
        # Here, because some files are only copied, and both sides would take an empty one alike.
        if not decoded(without_mark(content), path).strip(BLANK.decode()):
            raise SourceError(f"{path} is empty", hint="download or copy it again")
        if kind is Text.JSON and without_mark(content) == content:
            return  # its whitespace means nothing to any reader
        if (clean := cleaned(path, kind)) != content:
            self.copies[path] = clean
            if flaws := " and ".join(_flaws(content, clean, kind)):
                self.misread.append(path)
                yield (
                    f"{path.name} has {flaws}, which the original's reader would trip over. "
                    "Both sides read a cleaned copy."
                )
        if kind is Text.TOKENS and (blank := _BLANK_LINE.search(clean)):
            line = clean.count(b"\n", 0, blank.start()) + 1
            yield f"Line {line} of {path.name} is blank, and takes an id as in the original."


def cleaned(path: Path, kind: Text) -> bytes:
    """The file's content without a byte-order mark, odd line ends or blank lines at its end."""
    content = read_bytes(path)
    clean = tidy(content)
    if kind is Text.JSON:
        return clean.rstrip(BLANK)  # as tokenizers writes it
    if kind is Text.TOKENS and (dropped := _line_count(content) - (kept := clean.count(b"\n"))):
        # A blank line that was there when tokens were added has an id before theirs.
        first_added = min((index for index in _added_ids(path.parent) if index >= kept), default=0)
        return clean + b"\n" * min(dropped, first_added - kept)
    return clean


def _flaws(content: bytes, clean: bytes, kind: Text) -> Iterator[str]:
    if (unmarked := without_mark(content)) != content:
        yield "a byte-order mark"
    if kind in (Text.JSON, Text.LIST):
        return
    if b"\r" in unmarked and b"\n" not in unmarked:
        yield "carriage returns for line ends"
    if _line_count(content) > clean.count(b"\n"):
        yield "blank lines at its end"
    elif kind is Text.MERGES and not unmarked.endswith((b"\n", b"\r")):
        yield "no final newline"


def _line_count(content: bytes) -> int:
    lines = with_line_feeds(without_mark(content))
    return lines.count(b"\n") + (lines[-1:] not in (b"", b"\n"))


def _added_ids(folder: Path) -> list[int]:
    """The ids that the other files of a transformers tokenizer give to its added tokens."""
    older, config = (
        read_json(path) if (path := folder / name).is_file() else {}
        for name in ("added_tokens.json", "tokenizer_config.json")
    )
    listed = config.get("added_tokens_decoder")
    ids = map(str, (*older.values(), *(listed if isinstance(listed, dict) else ())))
    return [int(index) for index in ids if index.isdecimal()]
