"""Where a model waits for its push, and stays after a failed one so that a rerun can use it."""

import hashlib
import json
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from filelock import FileLock, Timeout

from hubport.cache import cache_folder
from hubport.errors import SourceError, UsageError
from hubport.hashing import sha256_of
from hubport.manifest import Manifest
from hubport.output import Output
from hubport.pipeline.converting import CheckFiles, run_conversion
from hubport.progress import Progress

MOST_KEPT = 4
KEPT_SECONDS = 7 * 24 * 3600

_KEY = "key"


@dataclass(frozen=True)
class Workspace:
    root: Path
    progress: Progress

    @property
    def folder(self) -> Path:
        return self.root / "model"

    def clear(self) -> None:
        shutil.rmtree(self.root, ignore_errors=True)
        self.folder.mkdir(parents=True)

    def convert(self, output: Output, before_parity: CheckFiles) -> Manifest:
        key = _key_of(output)
        if key and (manifest := self._kept(key, output)):
            self.progress.notice("Using the conversion that an unfinished publish left behind")
            return manifest
        self.clear()
        manifest = run_conversion(output, self.folder, self.progress, before_parity)
        if key:
            (self.root / _KEY).write_text(key, encoding="utf-8")
        return manifest

    def _kept(self, key: str, output: Output) -> Manifest | None:
        """The sources' hashes are not in the key, so that a first run need not wait for them."""
        with suppress(OSError, ValueError, SourceError):
            if (self.root / _KEY).read_text(encoding="utf-8") != key:
                return None
            with self.progress.step("Checking an earlier conversion"):
                manifest = Manifest.find(self.folder)
                hashes = {name: sha256_of(path) for name, path in output.conversion.sources.items()}
                if manifest and manifest.sources == hashes:
                    return None if manifest.changed_files(self.folder) else manifest
        return None


@contextmanager
def workspace_for(destination: str, progress: Progress) -> Iterator[Workspace]:
    """In the cache, because the system's temporary folder is often too small for a model."""
    root = cache_folder("publishing") / hashlib.sha256(destination.encode()).hexdigest()[:32]
    lock = _lock_of(root)
    try:
        root.parent.mkdir(parents=True, exist_ok=True)
        lock.acquire(blocking=False)
    except Timeout:
        with progress.step("Waiting for another run that publishes to the same repo"):
            lock.acquire()
    except OSError as error:
        raise UsageError(
            f"cannot write {root.parent}: {error.strerror or error}", hint="set HUBPORT_CACHE"
        ) from error
    try:
        _sweep(root)
        yield Workspace(root, progress)
        (root / _KEY).unlink(missing_ok=True)
    finally:
        if not (root / _KEY).exists():
            shutil.rmtree(root, ignore_errors=True)
        lock.release()


def _lock_of(root: Path) -> FileLock:
    return FileLock(root.with_suffix(".lock"))


def _sweep(ours: Path) -> None:
    """Remove what killed runs left half done, and all but the newest few conversions."""
    others = (path for path in ours.parent.iterdir() if path.is_dir() and path != ours)
    ages = sorted((_age_of(root), root) for root in others)
    for rank, (age, root) in enumerate(ages, start=2):
        if rank > MOST_KEPT or age > KEPT_SECONDS:
            with suppress(Timeout), _lock_of(root).acquire(blocking=False):
                shutil.rmtree(root, ignore_errors=True)


def _age_of(root: Path) -> float:
    try:
        return time.time() - (root / _KEY).stat().st_mtime
    except OSError:
        return float("inf")


def _key_of(output: Output) -> str | None:
    """All that decides the result, but for the sources' bytes. None where that cannot be known."""
    recipe, conversion = output.recipe, output.conversion
    if recipe.model_class or recipe.inputs or recipe.user_dir or recipe.reference_python:
        return None  # the user's code may import or read anything
    if recipe.texts:
        return None  # their results are not stored, and so could not be shown again
    facts = [
        output.library.tool_versions(verified=recipe.verify),
        _own_code(),
        recipe.model_dump(mode="json", exclude={"plugin"}),  # the summary has its files' hashes
        output.summary().model_dump(mode="json"),
        output.pulled and output.pulled.model_dump(mode="json"),
        conversion.checkpoint.name,
        [
            {name: hashlib.sha256(content).hexdigest() for name, content in files.items()}
            for files in (conversion.files, output.kept)
        ],
    ]
    return hashlib.sha256(json.dumps(facts, sort_keys=True).encode()).hexdigest()


@cache
def _own_code() -> list[str]:
    """An install from git changes without a new version. The .txt files pin the runtimes."""
    package = Path(__file__).parent.parent
    return [
        sha256_of(path) for path in sorted(package.rglob("*")) if path.suffix in (".py", ".txt")
    ]
