"""Reading text files alike however an editor saved them, with failures that name the file."""

import codecs
import json
from contextlib import suppress
from pathlib import Path
from typing import Any

from hubport.errors import SourceError
from hubport.formats.source_file import refuse_lfs_pointer

MAX_BYTES = 256 << 20
MAX_JSON_DEPTH = 50

BLANK = b" \t\r\n"
"""Only ASCII: a line that holds U+2028 or a no-break space holds a token."""

# UTF-32's little-endian mark starts with UTF-16's.
_WIDE_ENCODINGS = {
    "utf-32": (codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE),
    "utf-16": (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE),
}


def read_bytes(path: Path) -> bytes:
    refuse_lfs_pointer(path)
    try:
        if path.stat().st_size > MAX_BYTES:
            raise SourceError(f"{path} is over {MAX_BYTES >> 20} MiB: no vocabulary or config is")
        return path.read_bytes()
    except OSError as error:
        raise SourceError(f"cannot read {path}: {error.strerror}") from error


def read_text(path: Path) -> str:
    """Tidy UTF-8, in which a stray carriage return ends a line as in Python's text mode."""
    return decoded(tidy(read_bytes(path)), path).replace("\r", "\n")


def read_json(path: Path) -> dict[str, Any]:
    text = decoded(without_mark(read_bytes(path)), path)
    try:
        content = json.loads(text)
        _check_depth(content)
    except json.JSONDecodeError as error:
        raise SourceError(f"{path}, line {error.lineno}: not JSON ({error.msg})") from error
    except (ValueError, RecursionError) as error:
        raise SourceError(f"{path} holds too long a number, or nests too deeply") from error
    if not isinstance(content, dict):
        raise SourceError(f"{path} is not a table of names and values")
    return content


def _check_depth(content: Any) -> None:
    level = [content]
    for _ in range(MAX_JSON_DEPTH):
        nested = (each for each in level if isinstance(each, dict | list))
        level = [v for each in nested for v in (each.values() if isinstance(each, dict) else each)]
    if level:
        raise RecursionError


def decoded(content: bytes, path: Path) -> str:
    try:
        return content.decode()
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise SourceError(
            f"{path}, line {line}: not UTF-8 text", hint="save it as UTF-8"
        ) from error


def tidy(content: bytes) -> bytes:
    """With no byte-order mark, a line feed after every line, and no blank lines at the end.

    Every line that is left keeps its number, which may be an id.
    """
    content = with_line_feeds(without_mark(content))
    if not (filled := len(content.rstrip(BLANK))):
        return b""
    end = content.find(b"\n", filled)
    return content[: end + 1] if end >= 0 else content + b"\n"


def without_mark(content: bytes) -> bytes:
    """What a byte-order mark shows to be UTF-16 or UTF-32 becomes UTF-8."""
    for encoding, marks in _WIDE_ENCODINGS.items():
        if content.startswith(marks):
            with suppress(UnicodeDecodeError):
                return content.decode(encoding).encode()
    return content.removeprefix(codecs.BOM_UTF8)


def with_line_feeds(content: bytes) -> bytes:
    """A carriage return alone ends lines only where nothing else does."""
    if b"\r" not in content:
        return content
    return content.replace(b"\r\n" if b"\n" in content else b"\r", b"\n")


def are_alike(one: Path, other: Path) -> bool:
    """Whether two files differ at most in how they were saved."""
    return tidy(read_bytes(one)) == tidy(read_bytes(other))
