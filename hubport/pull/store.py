"""The download cache. Whole files are kept under their SHA-256, and so never change.

Each remote file also has a slot: a locked folder for its partial download, and for the version,
name and hash that it had last time. An unpacked archive has a list of its files' hashes, to detect
damage.
"""

import hashlib
import json
import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Self

from filelock import FileLock, Timeout

from hubport.cache import cache_folder, check_free
from hubport.errors import SourceError
from hubport.formats.source_file import LFS_POINTER, SourceFile
from hubport.hashing import sha256_of
from hubport.location import is_telling
from hubport.progress import SILENT, Progress
from hubport.pull.remote import CHUNK_BYTES, Remote, TransferError, WrongContentError
from hubport.retry import retrying

_FROM_A_SERVER = "the server may want a login, or the link leads to a page about the file"
_NOT_THE_FILE = {
    "an HTML page": _FROM_A_SERVER,
    "an XML document": _FROM_A_SERVER,
    LFS_POINTER: "use the link that downloads the file itself",
}


@dataclass(frozen=True)
class Stored:
    path: Path
    """The file, or for an archive that is unpacked already, the folder of its contents."""
    sha256: str

    def named(self, name: str) -> Self:
        """The same cached file under one more name. The caller is `holding` it."""
        path = self.path.with_name(name)
        if path.exists() and not path.samefile(self.path) and sha256_of(path) != self.sha256:
            path.unlink()
        if not path.exists():
            link(self.path, path)
        return replace(self, path=path)

    def check(self, expected: str | None, name: str | None = None) -> None:
        if expected not in (None, self.sha256):
            kind = SourceFile(self.path).lookalike()[0] if self.path.is_file() else None
            raise WrongContentError(
                f"{name or self.path.name} has SHA-256 {self.sha256}, not the expected {expected}"
                + (f"; it is {kind}" if kind and "archive" not in kind else ""),
                hint="the file is not the one meant, or it has been replaced since",
            )


@contextmanager
def holding(sha256: str, progress: Progress) -> Iterator[Path]:
    """The folder of the downloads with this hash, which no other run changes meanwhile."""
    folder = cache_folder("downloads") / sha256
    with locked(folder.with_suffix(".lock"), progress):
        yield folder


def find(sha256: str, name: str | None = None, progress: Progress = SILENT) -> Stored | None:
    """What is cached under this hash, unless it has been damaged since. `name` is tried first."""
    with holding(sha256, progress) as folder:
        if is_intact(contents := unpacked_folder(sha256)):
            return Stored(contents, sha256)
        paths = sorted(folder.glob("*"), key=lambda path: (path.name != name, path))
        return next((Stored(path, sha256) for path in paths if sha256_of(path) == sha256), None)


def download(remote: Remote, progress: Progress) -> Stored:
    """Fetch a file, unless the server says that the cached copy is current."""
    with _slot(remote.key, progress) as slot:
        sha256 = _current_hash(remote, slot, progress)
        if sha256 and (stored := find(sha256, _recall(slot / "name"), progress)):
            return stored
        return _keep(slot, _transfer(remote, slot, progress))


def download_parts(
    parts: Sequence[Remote], name: str, progress: Progress, *, expected: str | None = None
) -> Stored:
    """Fetch a split file. Parts whose hash is not `expected` stay unjoined: more may follow."""
    with ExitStack() as locks:
        slots = {locks.enter_context(_slot(part.key, progress)): part for part in parts}
        known = {slot: _current_hash(part, slot, progress) for slot, part in slots.items()}
        if all(known.values()):
            with _slot(" ".join(map(str, known.values())), progress) as joined:
                sha256 = _recall(joined / "sha256")
            if sha256 and (stored := find(sha256, name, progress)):
                return stored
        pieces = [_piece(part, slot, known[slot], progress) for slot, part in slots.items()]
        if expected:
            Stored(pieces[0].path, _sha256_of_all(pieces)).check(expected, name)
        with _slot(" ".join(piece.sha256 for piece in pieces), progress) as joined:
            with progress.step(f"Joining {len(pieces)} parts"):
                _move_into(joined / "partial", pieces)
            return _keep(joined, name)


def forget(remotes: Sequence[Remote], progress: Progress) -> None:
    """Have the next run download these again, unless it asks for a hash that is cached."""
    for remote in remotes:
        with _slot(remote.key, progress) as slot:
            _clear(slot)


def unpacked_folder(sha256: str) -> Path:
    return cache_folder("unpacked") / sha256


def is_intact(folder: Path) -> bool:
    try:
        hashes = json.loads(_inventory(folder).read_bytes())
    except (FileNotFoundError, ValueError):
        return False
    return folder.is_dir() and all(has_hash(folder / name, hashes[name]) for name in hashes)


def install(fresh: Path, folder: Path) -> None:
    """Move unpacked files into place. An intact old file stays, as a run may be reading it."""
    files = filter(Path.is_file, fresh.rglob("*"))
    hashes = {path.relative_to(fresh).as_posix(): sha256_of(path) for path in files}
    if folder.exists():
        for name in (name for name in hashes if not has_hash(folder / name, hashes[name])):
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (fresh / name).replace(folder / name)
    else:
        fresh.rename(folder)
    _inventory(folder).write_text(json.dumps(hashes), encoding="utf-8")


def _inventory(folder: Path) -> Path:
    return folder.with_suffix(".json")


def has_hash(path: Path, sha256: str) -> bool:
    return path.is_file() and sha256_of(path) == sha256


def link(existing: Path, new: Path) -> None:
    try:
        os.link(existing, new)
    except OSError:  # not every file system has hard links
        shutil.copyfile(existing, new)


def locked(path: Path, progress: Progress) -> AbstractContextManager[object]:
    """Take a lock for a `with` block. Its folder is made if it is missing."""
    lock = FileLock(path)
    try:
        return lock.acquire(blocking=False)
    except Timeout:
        with progress.step("Waiting for another run that pulls the same file"):
            return lock.acquire()


def _current_hash(remote: Remote, slot: Path, progress: Progress) -> str | None:
    """The hash of the last download, if the server still has the same file."""
    version, sha256 = _recall(slot / "version"), _recall(slot / "sha256")
    is_current = version and sha256 and retrying(partial(remote.is_at, version), progress)
    return sha256 if is_current else None


def _piece(part: Remote, slot: Path, sha256: str | None, progress: Progress) -> Stored:
    """Fetch one part. It stays in its locked slot, so that joining can safely delete it."""
    path = slot / "part"
    if sha256 and has_hash(path, sha256):
        return Stored(path, sha256)
    if sha256 and (earlier := find(sha256)) and earlier.path.is_file():
        path.unlink(missing_ok=True)
        link(earlier.path, path)
        return Stored(path, sha256)
    _transfer(part, slot, progress)
    sha256 = sha256_of((slot / "partial").replace(path))
    (slot / "sha256").write_text(sha256, encoding="utf-8")
    return Stored(path, sha256)


def _sha256_of_all(pieces: Sequence[Stored]) -> str:
    digest = hashlib.sha256()
    for piece in pieces:
        with piece.path.open("rb") as file:
            while chunk := file.read(CHUNK_BYTES):
                digest.update(chunk)
    return digest.hexdigest()


def _move_into(whole: Path, pieces: Sequence[Stored]) -> None:
    """Each part is deleted as soon as it is copied, so that only one is on disk twice."""
    with whole.open("wb") as file:
        for piece in pieces:
            with piece.path.open("rb") as content:
                shutil.copyfileobj(content, file)
            piece.path.unlink()


def _clear(slot: Path) -> None:
    for name in ("sha256", "part"):
        (slot / name).unlink(missing_ok=True)


def _transfer(remote: Remote, slot: Path, progress: Progress) -> str:
    """Download into the slot's partial file, and return the name that it should have."""
    _clear(slot)
    (received := slot / "partial").touch()
    attempt = partial(_receive, remote, slot, progress)
    name = retrying(attempt, progress, headway=lambda: received.stat().st_size)
    kind, _ = SourceFile(received).lookalike()
    if kind in _NOT_THE_FILE:
        received.unlink()
        raise SourceError(f"the server sent {kind} in place of {name}", hint=_NOT_THE_FILE[kind])
    return name


def _receive(remote: Remote, slot: Path, progress: Progress) -> str:
    """One attempt to bring the partial file to its end."""
    with (slot / "partial").open("ab") as file:
        version = _recall(slot / "version")
        with remote.open(file.tell() if version else 0, version) as reply:
            file.truncate(received := reply.start)
            (slot / "version").write_text(reply.version or "", encoding="utf-8")
            check_free(slot, (reply.size or 0) - received, f"downloading {remote.name}")
            with progress.step(f"Downloading {remote.name}", reply.size) as advance:
                advance(received)
                for chunk in reply.chunks:
                    received += file.write(chunk)
                    advance(len(chunk))
    if reply.size not in (None, received):
        raise TransferError(f"{remote.name} ended after {received:,} of {reply.size:,} bytes")
    return remote.name if is_telling(remote.name) else reply.name or remote.name


def _keep(slot: Path, name: str) -> Stored:
    sha256 = sha256_of(received := slot / "partial")
    with holding(sha256, SILENT) as folder:
        folder.mkdir(exist_ok=True)
        path = folder / name
        # An intact copy stays as it is, because another run may be reading it.
        if has_hash(path, sha256):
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
    with locked(slot / "lock", progress):
        yield slot


def _recall(path: Path) -> str | None:
    return path.read_text(encoding="utf-8") or None if path.exists() else None
