"""A file that is read a piece at a time, and what to say when it is not what was expected."""

import os
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, Protocol

from hubport.errors import SourceError

LFS_POINTER = "a Git LFS pointer"

_LFS_FIELDS = re.compile(rb"version https://git-lfs\S+\s+oid sha256:([0-9a-f]{64})\s+size \d+\s*")
_CHECKED_BLOCK_BYTES = 512 << 10
_FETCH_AGAIN = "download or copy it again"
_UNPACK = "unpack it first"
_LOOKALIKES: list[tuple[bytes | tuple[bytes, ...], str, str | None]] = [
    (b"version https://git-lfs", LFS_POINTER, "fetch the real file with `git lfs pull`"),
    ((b"<!doctype html", b"<html"), "an HTML page", "a download probably saved an error page"),
    (b"<?xml", "an XML document", "a download probably saved an error page"),
    (b"\x1f\x8b\x08", "a gzip archive", _UNPACK),
    (b"\xfd7zxz", "an xz archive", _UNPACK),
    (b"pk\x03\x04", "a zip archive", None),
    (b"\x89hdf", "an HDF5 file", None),
]


class ByteSource(Protocol):
    """A run of bytes on disk. Any thread may read it, and no handle is held between reads."""

    @property
    def size(self) -> int: ...

    def read_into(self, buffer: memoryview, offset: int) -> None:
        """Fill all of `buffer` with the bytes from `offset` on."""


class SourceFile:
    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            self.real_path = path.resolve()
            status = self.real_path.stat()
        except OSError as error:
            raise self._unreadable(error) from error
        self.size = status.st_size
        self._modified = status.st_mtime_ns

    @contextmanager
    def open(self) -> Iterator[BinaryIO]:
        try:
            with self.real_path.open("rb") as stream:
                status = os.fstat(stream.fileno())
                # A training run that is still going overwrites its last checkpoint.
                if (status.st_size, status.st_mtime_ns) != (self.size, self._modified):
                    raise self.refusal("changed while it was being read", hint="work from a copy")
                yield stream
        except OSError as error:
            raise self._unreadable(error) from error

    def read_into(self, buffer: memoryview, offset: int) -> None:
        if not 0 <= offset <= self.size - len(buffer):
            raise self.truncated()
        with self.open() as stream:
            stream.seek(offset)
            if stream.readinto(buffer) != len(buffer):  # type: ignore[attr-defined]
                raise self.truncated()

    def head(self, size: int = 512) -> bytes:
        """The start of the file. The default is enough to tell its kind."""
        return read_bytes(self, 0, min(self.size, size))

    def span(self, start: int, size: int) -> "Span":
        if start + size > self.size:
            raise self.truncated()
        return Span(self, start, size)

    def refusal(self, predicate: str, *, hint: str | None = None) -> SourceError:
        return SourceError(f"{self.path} {predicate}", hint=hint)

    def damaged(self, cause: str) -> SourceError:
        return self.refusal(f"is damaged: {cause}", hint=_FETCH_AGAIN)

    def truncated(self) -> SourceError:
        return self.refusal(f"is truncated: it ends after {self.size:,} bytes", hint=_FETCH_AGAIN)

    def wrong_kind(self, expected: str) -> SourceError:
        if not self.size:
            return self.refusal("is empty", hint=_FETCH_AGAIN)
        kind, hint = self.lookalike()
        return self.refusal(
            f"is {kind}, not {expected}" if kind else f"is not {expected}", hint=hint
        )

    def lookalike(self) -> tuple[str | None, str | None]:
        """What the file is, if it is of a kind that often stands in a checkpoint's place."""
        head = self.head().removeprefix(b"\xef\xbb\xbf").lstrip().lower()
        matches = ((kind, hint) for start, kind, hint in _LOOKALIKES if head.startswith(start))
        return next(matches, (None, None))

    def _unreadable(self, error: OSError) -> SourceError:
        return self.refusal(f"cannot be read: {error.strerror or error}")


@dataclass(frozen=True)
class Span:
    file: SourceFile
    start: int
    size: int

    def read_into(self, buffer: memoryview, offset: int) -> None:
        self.file.read_into(buffer, self.start + offset)


class Checksummed:
    """Checks all of its bytes at the first read, since the rest may never be asked for."""

    def __init__(self, content: ByteSource, check: Callable[[Iterable[memoryview]], None]) -> None:
        """`check` is given the content in blocks, and raises if it is damaged."""
        self.size = content.size
        self._content = content
        self._check = check
        self._is_checked = False

    def read_into(self, buffer: memoryview, offset: int) -> None:
        self._content.read_into(buffer, offset)
        if not self._is_checked:
            self._check([buffer] if len(buffer) == self.size else self._blocks())
            self._is_checked = True

    def _blocks(self) -> Iterator[memoryview]:
        reused = memoryview(bytearray(_CHECKED_BLOCK_BYTES))
        for start in range(0, self.size, len(reused)):
            self._content.read_into(block := reused[: self.size - start], start)
            yield block


def read_bytes(source: ByteSource, offset: int, size: int) -> bytes:
    buffer = bytearray(size)
    source.read_into(memoryview(buffer), offset)
    return bytes(buffer)


def lfs_oid(path: Path) -> str | None:
    """If this is a Git LFS pointer, the SHA-256 of the file that it stands for."""
    pointer = _LFS_FIELDS.fullmatch(SourceFile(path).head())
    return pointer[1].decode() if pointer else None


def refuse_lfs_pointer(path: Path) -> None:
    """A pointer is text, so it could otherwise be published as a vocabulary."""
    kind, hint = SourceFile(path).lookalike() if path.is_file() else (None, None)
    if kind == LFS_POINTER:
        raise SourceError(f"{path} is {kind}, not the file itself", hint=hint)
