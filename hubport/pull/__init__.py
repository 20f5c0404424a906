"""A location becomes a local file or folder: fetched, checked against its hash and unpacked."""

from dataclasses import dataclass, replace
from pathlib import Path

from hubport.errors import SourceError, UsageError
from hubport.formats.source_file import SourceFile
from hubport.location import Location, file_name, is_telling, parse, public_form, scheme_of
from hubport.manifest import Pull
from hubport.progress import SILENT, Progress
from hubport.pull.archive import is_archive, member_of, unpack, unwrapped
from hubport.pull.fingerprints import fingerprint, fingerprint_of_own
from hubport.pull.local import lfs_pointers
from hubport.pull.remote import NoReleaseError, NotReleasedError
from hubport.pull.schemes import remotes_of
from hubport.pull.store import Stored, download, find, forget, join

__all__ = [
    "NoReleaseError",
    "NotReleasedError",
    "Pulled",
    "fingerprint",
    "fingerprint_of_own",
    "lfs_pointers",
    "pull",
]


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
    """A location may end in its own hash and a place in its archive: `#sha256=HEX&path=a/b.pt`."""
    location, sha256, member = parse(source, sha256)
    pulled = _obtain(location, sha256, progress)
    if pulled.sha256 and is_archive(pulled.path):
        folder = unpack(Stored(pulled.path, pulled.sha256), progress)
        if member is None:
            return replace(pulled, path=unwrapped(folder))
        place = pulled.location and f"{pulled.location}#path={member}"
        return Pulled(member_of(folder, member), place, pulled.sha256)
    if member is not None:
        raise UsageError(f"#path= picks from an archive, and {public_form(location)} is none")
    return pulled


def _obtain(location: str, sha256: str | None, progress: Progress) -> Pulled:
    match scheme_of(location):
        case None:
            return _local(Path(location), None, sha256)
        case "hf":
            from hubport.pull.hub import pull_from_hub

            with progress.step(f"Downloading {public_form(location)}"):
                return _local(*pull_from_hub(public_form(location), progress), sha256)
        case "release":
            from hubport.pull.github import in_this_release

            return _remote(in_this_release(location), sha256, progress)
        case _:
            return _remote(location, sha256, progress)


def _local(path: Path, location: str | None, sha256: str | None) -> Pulled:
    if sha256 and not path.is_file():
        if not path.exists():
            raise SourceError(f"{path} does not exist")
        raise UsageError(f"--sha256 is the hash of one file, and {location or path} is a folder")
    if not (sha256 or is_archive(path)):
        return Pulled(path, location)
    stored = Stored.of(path)
    stored.check(sha256)
    return Pulled(path, location, stored.sha256)


def _remote(location: str, sha256: str | None, progress: Progress) -> Pulled:
    name = file_name(location)
    stored = (sha256 and find(sha256, name)) or _fetch(location, sha256, progress)
    # The cache may know these bytes by another name, and names tell what a file is for.
    name = name if is_telling(name) else stored.path.name
    if SourceFile(stored.path).head().startswith(b"\x89HDF") and not name.endswith(".h5"):
        name += ".h5"
    return Pulled(stored.named(name).path, public_form(location), stored.sha256)


def _fetch(location: str, sha256: str | None, progress: Progress) -> Stored:
    parts = remotes_of(location, progress)
    pieces = [download(part, progress) for part in parts]
    stored = pieces[0] if len(pieces) == 1 else join(pieces, file_name(location), progress)
    if sha256 not in (None, stored.sha256):
        forget(parts, progress)  # the transfer may be at fault, so the next run makes its own
    stored.check(sha256)
    return stored
