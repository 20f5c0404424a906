"""The download cache. Whole files are kept under their SHA-256, and so never change."""

import hashlib
import os
import shutil
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Self, TypeVar

from filelock import FileLock, Timeout

from hubport.cache import cache_folder
from hubport.errors import SourceError
from hubport.formats.source_file import SourceFile
from hubport.hashing import sha256_of
from hubport.location import is_telling
from hubport.progress import SILENT, Progress
from hubport.pull.remote import Remote, TransientError

ATTEMPTS = 6
FIRST_WAIT_SECONDS = 1.0
LONGEST_WAIT_SECONDS = 120.0

_FROM_A_SERVER = "the server may want a login, or the link leads to a page about the file"
_STAND_INS = {
    "an HTML page": _FROM_A_SERVER,
    "an XML document": _FROM_A_SERVER,
    "a Git LFS pointer": "use the link that downloads the file itself",
}

Result = TypeVar("Result")


@dataclass(frozen=True)
class Stored:
    path: Path
    sha256: str

    @classmethod
    def of(cls, path: Path) -> Self:
        return cls(path, sha256_of(path))

    def named(self, name: str) -> Self:
        """The same cached file under one more name."""
        path = self.path.with_name(name)
        with locked(self.path.parent.with_suffix(".lock"), SILENT):
            if path.exists() and not path.samefile(self.path) and sha256_of(path) != self.sha256:
                path.unlink()
            if not path.exists():
                link(self.path, path)
        return replace(self, path=path)

    def check(self, expected: str | None) -> None:
        if expected not in (None, self.sha256):
            kind, _ = SourceFile(self.path).lookalike()
            raise SourceError(
                f"{self.path.name} has SHA-256 {self.sha256}, not the expected {expected}"
                + (f"; it is {kind}" if kind and "archive" not in kind else ""),
                hint="the file is not the one meant, or it has been replaced since",
            )


def find(sha256: str, name: str | None = None) -> Stored | None:
    """The cached file with this hash, unless it has been damaged since. `name` is tried first."""
    paths = (cache_folder("downloads") / sha256).glob("*")
    for path in sorted(paths, key=lambda path: (path.name != name, path)):
        with suppress(FileNotFoundError):  # another run is replacing a damaged copy
            if sha256_of(path) == sha256:
                return Stored(path, sha256)
    return None


def download(remote: Remote, progress: Progress) -> Stored:
    """Fetch a file, unless the server says that the cached copy is current."""
    with _slot(remote.key, progress) as slot:
        version, sha256, name = (_recall(slot / note) for note in ("version", "sha256", "name"))
        is_current = version and sha256 and persist(partial(remote.is_at, version), progress)
        if sha256 and is_current and (stored := find(sha256, name)):
            return stored
        (slot / "sha256").unlink(missing_ok=True)
        (received := slot / "partial").touch()
        attempt = partial(_receive, remote, slot, progress)
        name = persist(attempt, progress, headway=lambda: received.stat().st_size)
        kind, _ = SourceFile(received).lookalike()
        if kind in _STAND_INS:
            received.unlink()
            raise SourceError(f"the server sent {kind} in place of {name}", hint=_STAND_INS[kind])
        return _keep(slot, name)


def forget(remotes: Sequence[Remote], progress: Progress) -> None:
    """Have the next run download these again, unless it asks for a hash that is cached."""
    for remote in remotes:
        with _slot(remote.key, progress) as slot:
            (slot / "sha256").unlink(missing_ok=True)


def join(parts: Sequence[Stored], name: str, progress: Progress) -> Stored:
    with _slot(" ".join(part.sha256 for part in parts), progress) as slot:
        if (sha256 := _recall(slot / "sha256")) and (stored := find(sha256, name)):
            return stored
        with progress.step(f"Joining {len(parts)} parts"), (slot / "partial").open("wb") as whole:
            for part in parts:
                with part.path.open("rb") as piece:
                    shutil.copyfileobj(piece, whole)
        return _keep(slot, name)


def link(existing: Path, new: Path) -> None:
    try:
        os.link(existing, new)
    except OSError:  # not every file system has hard links
        shutil.copyfile(existing, new)


@contextmanager
def locked(path: Path, progress: Progress) -> Iterator[None]:
    lock = FileLock(path)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        with progress.step("Waiting for another run that pulls the same file"):
            lock.acquire()
    try:
        yield
    finally:
        lock.release()


def _receive(remote: Remote, slot: Path, progress: Progress) -> str:
    """Bring the slot's partial file to its end, and return the name that it should have."""
    with (slot / "partial").open("ab") as file:
        version = _recall(slot / "version")
        with remote.open(file.tell() if version else 0, version) as reply:
            file.truncate(received := reply.start)
            (slot / "version").write_text(reply.version or "", encoding="utf-8")
            with progress.step(f"Downloading {remote.name}", reply.size) as advance:
                advance(received)
                for chunk in reply.chunks:
                    received += file.write(chunk)
                    advance(len(chunk))
    if reply.size not in (None, received):
        raise TransientError(f"{remote.name} ended after {received:,} of {reply.size:,} bytes")
    return remote.name if is_telling(remote.name) else reply.name or remote.name


def persist(
    attempt: Callable[[], Result], progress: Progress, headway: Callable[[], int] = lambda: 0
) -> Result:
    """Try until `ATTEMPTS` in a row have failed. One that gets further starts the count anew."""
    failures, furthest = 0, headway()
    while True:
        try:
            return attempt()
        except TransientError as failure:
            failures = 1 if headway() > furthest else failures + 1
            furthest = max(furthest, headway())
            if failures == ATTEMPTS:
                raise
            wait = failure.wait or FIRST_WAIT_SECONDS * 2 ** (failures - 1)
            wait = min(wait, LONGEST_WAIT_SECONDS)
            progress.notice(f"{failure.message}; trying again in {wait:g} s")
            time.sleep(wait)


def _keep(slot: Path, name: str) -> Stored:
    sha256 = sha256_of(received := slot / "partial")
    (folder := cache_folder("downloads") / sha256).mkdir(exist_ok=True)
    path = folder / name
    with locked(folder.with_suffix(".lock"), SILENT):
        # A sound copy stays as it is, because another run may be reading it.
        if path.exists() and sha256_of(path) == sha256:
            received.unlink()
        else:
            received.replace(path)
    (slot / "name").write_text(name, encoding="utf-8")
    (slot / "sha256").write_text(sha256, encoding="utf-8")
    return Stored(path, sha256)


@contextmanager
def _slot(key: str, progress: Progress) -> Iterator[Path]:
    """One location's folder, locked. It is named by a hash, so that no secret lies on disk."""
    slot = cache_folder("downloads") / "locations" / hashlib.sha256(key.encode()).hexdigest()
    slot.mkdir(parents=True, exist_ok=True)
    with locked(slot / "lock", progress):
        yield slot


def _recall(path: Path) -> str | None:
    return path.read_text(encoding="utf-8") or None if path.exists() else None
