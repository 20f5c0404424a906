"""Unpacks an untrusted archive. It can make only folders and plain files, all inside its own."""

import bz2
import errno
import gzip
import lzma
import posixpath
import stat
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import IO, Any

from hubport.conversion.companions import is_clutter
from hubport.errors import SourceError
from hubport.formats.source_file import SourceFile
from hubport.formats.torch_file import is_torch_file
from hubport.formats.zip_archive import ZIP_SIGNATURE
from hubport.progress import Advance, Progress
from hubport.pull.remote import CHUNK_BYTES, WrongContentError
from hubport.pull.store import Stored, install, is_intact, link, locked, unpacked_folder
from hubport.scratch import scratch_folder

MAX_ENTRIES = 100_000
MAX_BYTES = 1 << 40
MAX_EXPANSION = 200
"""Times the archive's own size, beyond `FREE_BYTES`. Weights hardly compress at all."""
FREE_BYTES = 1 << 30

_MAX_LINK_DEPTH = 8
_TAR_MARK = slice(257, 262)
_ZIP_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA)
_DECOMPRESSORS: dict[bytes, Callable[[Path], Any]] = {
    b"\x1f\x8b\x08": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7zXZ": lzma.open,
}
_DAMAGE = (tarfile.TarError, zipfile.BadZipFile, lzma.LZMAError, zlib.error, EOFError, OSError)
_ERRNOS_OF_DAMAGE = (None, errno.EEXIST, errno.EISDIR, errno.ENOTDIR, errno.ENAMETOOLONG)
"""The OSErrors that an archive causes. The others, such as a full disk, are this machine's."""


@dataclass(frozen=True)
class _Entry:
    name: str
    open: Callable[[], IO[bytes] | None] | None = None
    link: str | None = None
    """Where a link leads, from the archive's root."""


def is_archive(path: Path) -> bool:
    """By content: a URL need not end in a suffix, and a torch checkpoint is a zip too."""
    if not path.is_file():
        return False
    head = SourceFile(path).head()
    if head.startswith(ZIP_SIGNATURE):
        return not (path.suffix == ".keras" or is_torch_file(path))
    return head.startswith(tuple(_DECOMPRESSORS)) or head[_TAR_MARK] == b"ustar"


def unpack(archive: Stored, progress: Progress) -> Path:
    """The archive's contents, in the cache. They appear whole or not at all."""
    folder = unpacked_folder(archive.sha256)
    with locked(folder.with_suffix(".lock"), progress):
        if is_intact(folder):
            return folder
        try:
            with (
                scratch_folder("partial-", folder.parent) as scratch,
                progress.step(f"Unpacking {archive.path.name}") as advance,
            ):
                (fresh := scratch / "contents").mkdir()
                _extract(archive.path, fresh, advance)
                install(fresh, folder)
        except _DAMAGE as error:
            if getattr(error, "errno", None) not in _ERRNOS_OF_DAMAGE:
                raise
            raise WrongContentError(
                f"{archive.path.name} is a truncated or damaged archive: {error}",
                hint="if it was split, check that its last part is there",
            ) from None
    return folder


def unwrapped(folder: Path) -> Path:
    """Descend through the folders that hold nothing but one more folder."""
    while True:
        entries = [path for path in folder.iterdir() if not is_clutter(path.name)]
        if len(entries) != 1 or not entries[0].is_dir():
            return folder
        folder = entries[0]


def member_of(folder: Path, name: str) -> Path:
    """A file, a folder or the prefix of a TensorFlow checkpoint."""
    path = folder / name
    if not _leaves(name) and (path.exists() or Path(f"{path}.index").exists()):
        return path
    raise SourceError(f"the archive holds no {name}", hint=f"its contents are in {folder}")


def _extract(archive: Path, folder: Path, advance: Advance) -> None:
    allowed = min(MAX_BYTES, FREE_BYTES + MAX_EXPANSION * archive.stat().st_size)
    total, links = 0, {}
    for count, entry in enumerate(_entries(archive), start=1):
        if count > MAX_ENTRIES:
            raise SourceError(f"{archive.name} unpacks to more than {MAX_ENTRIES:,} entries")
        path = folder / _inside(entry.name, entry, archive)
        if entry.link is not None:
            links[path] = folder / _inside(entry.link, entry, archive)
        elif entry.open and (content := entry.open()):
            path.parent.mkdir(parents=True, exist_ok=True)
            with content, path.open("wb") as file:
                for chunk in iter(partial(content.read, CHUNK_BYTES), b""):
                    if (total := total + len(chunk)) > allowed:
                        raise SourceError(f"{archive.name} unpacks to more than {allowed:,} bytes")
                    advance(file.write(chunk))
    _make_links(links)


def _make_links(links: dict[Path, Path]) -> None:
    """Links are made last, and as hard links to files, so that nothing is written through one."""
    for path, target in links.items():
        for _ in range(_MAX_LINK_DEPTH):
            target = links.get(target, target)
        if target.is_file() and not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            link(target, path)


def _inside(name: str, entry: _Entry, archive: Path) -> PurePosixPath:
    normal = posixpath.normpath(name.replace("\\", "/"))
    if _leaves(normal):
        raise SourceError(f"{archive.name} has an entry that leaves its folder: {entry.name}")
    return PurePosixPath(normal)


def _leaves(name: str) -> bool:
    path = PureWindowsPath(name)  # which knows both separators, and drives
    return bool(path.anchor) or ".." in path.parts


def _entries(archive: Path) -> Iterator[_Entry]:
    head = SourceFile(archive).head()
    if head.startswith(ZIP_SIGNATURE):
        return _zip_entries(archive)
    for mark, decompress in _DECOMPRESSORS.items():
        if head.startswith(mark) and not tarfile.is_tarfile(archive):
            return iter([_Entry(archive.stem, partial(decompress, archive))])
    return _tar_entries(archive)


def _tar_entries(archive: Path) -> Iterator[_Entry]:
    with tarfile.open(archive) as tar:
        for member in tar:
            if member.isfile():
                yield _Entry(member.name, partial(tar.extractfile, member))
            elif member.issym():
                yield _Entry(member.name, link=_beside(member.name, member.linkname))
            else:
                yield _Entry(member.name, link=member.linkname if member.islnk() else None)
        # tarfile takes a missing or garbled header for the end. Reading on also makes the
        # compression check its checksum.
        is_cut = tar.fileobj.tell() < tar.offset + tarfile.BLOCKSIZE
        if is_cut or any(tar.fileobj.read(CHUNK_BYTES)[: tarfile.BLOCKSIZE]):
            raise tarfile.ReadError("it breaks off between two entries")


def _zip_entries(archive: Path) -> Iterator[_Entry]:
    with zipfile.ZipFile(archive) as zipped:
        for member in zipped.infolist():
            if member.flag_bits & 1:
                raise SourceError(f"{archive.name} is encrypted", hint="unpack it yourself")
            if member.compress_type not in _ZIP_METHODS:
                raise SourceError(
                    f"{archive.name} uses a rare compression method", hint="unpack it yourself"
                )
            if stat.S_ISLNK(member.external_attr >> 16):
                with zipped.open(member) as content:
                    target = content.read(4096).decode(errors="replace")
                yield _Entry(member.filename, link=_beside(member.filename, target))
            elif member.is_dir():
                yield _Entry(member.filename)
            else:
                yield _Entry(member.filename, partial(zipped.open, member))


def _beside(name: str, target: str) -> str:
    return posixpath.join(posixpath.dirname(name), target)
