"""Tells whether a source has changed, without downloading it."""

import hashlib
import json
from pathlib import Path

from hubport.formats.source_file import lfs_oid
from hubport.hashing import sha256_of
from hubport.location import Location, public_form, scheme_of
from hubport.progress import SILENT, Progress
from hubport.pull.local import files_of, is_named_as_archive
from hubport.pull.options import parse
from hubport.pull.schemes import remotes_of
from hubport.retry import retrying

Content = list[str] | dict[str, str]
"""What identifies each part of one file, or each of several files by name."""


def fingerprint(
    source: Location, *, sha256: str | None = None, progress: Progress = SILENT
) -> str | None:
    """A digest of the content, the same on any machine. None if the server cannot tell."""
    location, sha256, member = parse(source, sha256)
    return _digest(_content(location, sha256, progress), member)


def fingerprint_of_own(repo: str, *, replace: bool, progress: Progress = SILENT) -> str | None:
    """The same for a Hub repo's own checkpoint. Merging its conversion does not change it."""
    from hubport.pull.hub_blobs import blobs_of_own

    return _digest(blobs_of_own(repo, replace=replace, progress=progress), None)


def _digest(content: Content | None, member: str | None) -> str | None:
    text = json.dumps([content, member], sort_keys=True)
    return None if content is None else hashlib.sha256(text.encode()).hexdigest()


def _content(location: str, sha256: str | None, progress: Progress) -> Content | None:
    """A given hash is ignored for a file that comes with a release, as it may be out of date."""
    match scheme_of(location):
        case None:
            return _local(Path(location), sha256, progress)
        case scheme if sha256 and scheme not in ("release", "gh"):
            return [f"sha256:{sha256}"]
        case "hf":
            from hubport.pull.hub_blobs import blobs_at

            return blobs_at(public_form(location), progress)
        case "release":
            from hubport.pull.github import in_this_release

            location = in_this_release(location)
    parts = [retrying(part.content_id, progress) for part in remotes_of(location, progress)]
    return list(filter(None, parts)) if all(parts) else None


def _local(source: Path, sha256: str | None, progress: Progress) -> Content:
    if sha256 and not source.is_file():  # the file may exist only on another runner
        return [f"sha256:{sha256}"]
    with progress.step(f"Hashing {source}"):
        hashes = {name: lfs_oid(path) or sha256_of(path) for name, path in files_of(source).items()}
    is_archive = source.is_file() and is_named_as_archive(source)
    return [f"sha256:{hashes[source.name]}"] if is_archive else hashes
