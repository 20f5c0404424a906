"""What the downloader needs of a file on any kind of server."""

from collections.abc import Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Protocol

from hubport.errors import NetworkError, SourceError, UsageError
from hubport.retry import TransientError

CHUNK_BYTES = 1 << 20
ATTEMPTS = 6
FIRST_WAIT_SECONDS = 1.0
LONGEST_WAIT_SECONDS = 120.0


class TransferError(TransientError):
    def __init__(self, message: str, *, wait: float | None = None) -> None:
        super().__init__(message, hint="it is safe to run the command again, and it resumes")
        self.wait = wait

    def delay(self, failures: int) -> float | None:
        wait = min(self.wait or FIRST_WAIT_SECONDS * 2.0 ** (failures - 1), LONGEST_WAIT_SECONDS)
        return wait if failures < ATTEMPTS else None


class WrongContentError(SourceError):
    """A file whose hash is not the given one, or an archive that is truncated or damaged."""


class NoSuchReleaseError(NetworkError):
    """The tag has no published release. Another job may be about to make one."""


class NoReleaseError(UsageError):
    """A `release:` location, in a run that has no release."""


class NotReleasedError(SourceError):
    """The release exists, but lacks the asset or one of its parts."""


@dataclass(frozen=True)
class Reply:
    chunks: Iterator[bytes]
    start: int
    """Where the chunks begin: 0 if the server cannot resume, or if the file has changed."""
    size: int | None
    version: str | None
    """Changes whenever the content does. Without one, nothing is resumed or reused."""
    name: str | None = None


class Remote(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def key(self) -> str:
        """Identifies the file in the cache. It may hold secrets."""

    def open(self, start: int, version: str | None) -> AbstractContextManager[Reply]:
        """Read from `start` if the file is still at `version`, and else from the beginning."""

    def is_at(self, version: str) -> bool:
        """Whether the server still has this version."""

    def content_id(self) -> str | None:
        """Changes whenever the content does, costs no download and holds no secret."""
