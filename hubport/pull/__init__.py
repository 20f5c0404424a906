"""What each kind of location means: how it is fetched, and how a change in it is noticed.

A client is imported only when it is needed: together they would slow a small conversion by a tenth.
"""

import hashlib
import json
import shutil
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from hubport.errors import SourceError, UsageError
from hubport.formats.source_file import SourceFile, lfs_oid, refuse_lfs_pointer
from hubport.hashing import sha256_of
from hubport.location import Location, file_name, is_telling, public_form, scheme_of, split_options
from hubport.manifest import Pull
from hubport.progress import SILENT, Progress
from hubport.pull import store
from hubport.pull.archive import is_archive, member_of, unpack, unwrapped
from hubport.pull.local import files_of, is_named_as_archive
from hubport.pull.remote import NotReleasedError, Remote, WrongContentError
from hubport.pull.store import Stored, download, download_parts, is_intact, unpacked_folder
from hubport.retry import retrying

Content = list[str] | dict[str, str]
"""What identifies each part of one file, or each of several files by name."""


@dataclass(frozen=True)
class Pulled:
    path: Path
    location: str | None = None
    sha256: str | None = None

    @property
    def record(self) -> Pull | None:
        """What hubport.json says of it, which for a local path is nothing."""
        return Pull(location=self.location, sha256=self.sha256) if self.location else None


def pull(source: Location, *, sha256: str | None = None, progress: Progress = SILENT) -> Pulled:
    """Make a location a local file or folder: fetched, checked against its hash and unpacked."""
    location, sha256, member = split_options(source, sha256)
    pulled = _obtain(location, sha256, progress)
    # Only a file has a hash, so a folder with a hash is an unpacked archive.
    is_unpacked = pulled.sha256 and pulled.path.is_dir()
    if member is None:
        return replace(pulled, path=unwrapped(pulled.path)) if is_unpacked else pulled
    if not is_unpacked:
        raise UsageError(f"#path= picks from an archive, and {public_form(location)} is none")
    place = pulled.location and f"{pulled.location}#path={member}"
    return Pulled(member_of(pulled.path, member), place, pulled.sha256)


def _obtain(location: str, sha256: str | None, progress: Progress) -> Pulled:
    match scheme_of(location):
        case None:
            return _local(Path(location), None, sha256, progress)
        case "hf":
            from hubport.pull.hub import pull_from_hub

            with progress.step(f"Downloading {public_form(location)}"):
                path, pinned = pull_from_hub(public_form(location), progress)
            return _local(path, pinned, sha256, progress)
        case "release":
            from hubport.pull.github import in_this_release

            return _remote(in_this_release(location), sha256, progress)
        case _:
            return _remote(location, sha256, progress)


def _local(path: Path, location: str | None, sha256: str | None, progress: Progress) -> Pulled:
    if sha256 and not path.is_file():
        if not path.exists():
            raise SourceError(f"{path} does not exist")
        raise UsageError(f"--sha256 is the hash of one file, and {location or path} is a folder")
    if not (is_packed := is_archive(path)):
        refuse_lfs_pointer(path)
    if not (sha256 or is_packed):
        return Pulled(path, location)
    stored = Stored(path, sha256_of(path))
    stored.check(sha256)
    return Pulled(unpack(stored, progress) if is_packed else path, location, stored.sha256)


def _remote(location: str, sha256: str | None, progress: Progress) -> Pulled:
    if sha256 and (stored := store.find(sha256, file_name(location), progress)):
        return _name_or_unpack(stored, location, progress)
    if scheme_of(location) == "gh":
        return _release_asset(location, sha256, progress)
    return _fetch(_remotes_of(location, progress), location, sha256, progress)


def _release_asset(location: str, sha256: str | None, progress: Progress) -> Pulled:
    """Nothing marks the last part of a split asset, so wrong content may mean more is to come."""
    from hubport.pull.github import ReleaseAsset

    asset = ReleaseAsset(public_form(location), progress, is_hash_known=bool(sha256))
    parts = asset.wait_for_parts()
    while asset.may_lack_parts:
        try:
            return _fetch_if_whole(parts, location, sha256, progress)
        except WrongContentError as fault:
            try:
                parts = asset.wait_for_parts(after=fault)
            except NotReleasedError:
                store.forget(parts, progress)
                raise
    return _fetch(parts, location, sha256, progress)


def _fetch_if_whole(
    parts: Sequence[Remote], location: str, sha256: str | None, progress: Progress
) -> Pulled:
    stored = download_parts(parts, file_name(location), progress, expected=sha256)
    stored.check(sha256, file_name(location))
    pulled = _name_or_unpack(stored, location, progress)
    if not (sha256 or pulled.path.is_dir()):
        progress.notice(
            f"nothing shows that {parts[-1].name} is the last part; give the SHA-256 to be sure"
        )
    return pulled


def _fetch(
    parts: Sequence[Remote], location: str, sha256: str | None, progress: Progress
) -> Pulled:
    name = file_name(location)
    stored = download_parts(parts, name, progress) if parts[1:] else download(parts[0], progress)
    if sha256 not in (None, stored.sha256):
        store.forget(parts, progress)  # the transfer may be at fault, so download anew next time
    stored.check(sha256, name)
    return _name_or_unpack(stored, location, progress)


def _name_or_unpack(stored: Stored, location: str, progress: Progress) -> Pulled:
    """Give a download its name, or if it is an archive, keep its contents in its place."""
    with store.holding(stored.sha256, progress) as downloads:
        if stored.path.is_file():
            stored = stored.named(_name(stored.path, location))
            if not is_archive(stored.path):
                return Pulled(stored.path, public_form(location), stored.sha256)
            try:
                unpack(stored, progress)
            except WrongContentError:
                shutil.rmtree(downloads)  # the transfer may be at fault
                raise
        elif not (stored.path.is_dir() or is_intact(unpacked_folder(stored.sha256))):
            raise WrongContentError(f"another run found {stored.path.name} truncated or damaged")
        shutil.rmtree(downloads, ignore_errors=True)
    return Pulled(unpacked_folder(stored.sha256), public_form(location), stored.sha256)


def _name(path: Path, location: str) -> str:
    """The cache may know these bytes by another name, and names tell what a file is for."""
    name = file_name(location) if is_telling(file_name(location)) else path.name
    is_hdf5 = SourceFile(path).head().startswith(b"\x89HDF")
    return f"{name}.h5" if is_hdf5 and not name.endswith(".h5") else name


def fingerprint(
    source: Location, *, sha256: str | None = None, progress: Progress = SILENT
) -> str | None:
    """A digest of the content, found without downloading it. None if the server cannot tell."""
    location, sha256, member = split_options(source, sha256)
    return _digest(_content(location, sha256, progress), member)


def fingerprint_of_own(repo: str, *, replace: bool, progress: Progress = SILENT) -> str | None:
    """The same for a Hub repo's own checkpoint. Merging its conversion does not change it."""
    from hubport.pull.hub import blobs_of_own

    return _digest(blobs_of_own(repo, replace=replace, progress=progress), None)


def _digest(content: Content | None, member: str | None) -> str | None:
    text = json.dumps([content, member], sort_keys=True)
    return None if content is None else hashlib.sha256(text.encode()).hexdigest()


def _content(location: str, sha256: str | None, progress: Progress) -> Content | None:
    """A given hash is ignored for a file that comes with a release, as it may be out of date."""
    match scheme_of(location):
        case None:
            return _local_content(Path(location), sha256, progress)
        case scheme if sha256 and scheme not in ("release", "gh"):
            return [f"sha256:{sha256}"]
        case "hf":
            from hubport.pull.hub import blobs_at

            return blobs_at(public_form(location), progress)
        case "release":
            from hubport.pull.github import in_this_release

            location = in_this_release(location)
    parts = [retrying(part.content_id, progress) for part in _remotes_of(location, progress)]
    return list(filter(None, parts)) if all(parts) else None


def _local_content(source: Path, sha256: str | None, progress: Progress) -> Content:
    if sha256 and not source.is_file():  # the file may exist only on another runner
        return [f"sha256:{sha256}"]
    with progress.step(f"Hashing {source}"):
        hashes = {name: lfs_oid(path) or sha256_of(path) for name, path in files_of(source).items()}
    is_archive = source.is_file() and is_named_as_archive(source)
    return [f"sha256:{hashes[source.name]}"] if is_archive else hashes


def _remotes_of(location: str, progress: Progress) -> list[Remote]:
    """One file, or its parts in order."""
    match scheme_of(location):
        case "https" | "http":
            from hubport.pull.http import HttpFile

            return [HttpFile(location)]
        case "s3" | "gs":
            from hubport.pull.cloud import CloudFile

            return [CloudFile(location)]
        case "gh":
            from hubport.pull.github import ReleaseAsset

            return ReleaseAsset(public_form(location), progress).wait_for_parts()
        case "named":
            raise UsageError(f"{location} is not among the `sources` of a hubport.yaml")
        case scheme:
            raise UsageError(
                f"hubport cannot pull from {scheme}://",
                hint="it knows https://, hf://, s3://, gs://, gh://, release: and named:",
            )
