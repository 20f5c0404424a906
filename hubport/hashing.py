"""The SHA-256 of files."""

import hashlib
import os
from collections.abc import Callable, Hashable, Mapping
from concurrent.futures import Future
from contextlib import suppress
from pathlib import Path
from threading import Thread
from typing import TypeVar

_BLOCK_BYTES = 32 << 20

Result = TypeVar("Result")


def sha256_of(path: Path) -> str:
    """In large blocks: after each, a thread must wait for its turn at the interpreter."""
    with path.open("rb", buffering=0) as file:
        size = min(_BLOCK_BYTES, os.fstat(file.fileno()).st_size or _BLOCK_BYTES)
        digest, block = hashlib.sha256(), memoryview(bytearray(size))
        while count := file.readinto(block):
            digest.update(block[:count])
    return digest.hexdigest()


class Hasher:
    """Hashes files in the background, each once, unless it is saved again meanwhile."""

    def __init__(self) -> None:
        self._started: dict[tuple[Path, Hashable], Future[str]] = {}

    def start_on_largest(self, source: Path) -> None:
        """Planning a conversion takes a second or two, and leaves a core free for this."""
        with suppress(OSError, ValueError):  # planning says what is wrong with the source
            files = filter(Path.is_file, source.iterdir()) if source.is_dir() else [source]
            path = max(files, key=lambda each: each.stat().st_size)
            if path.is_file():
                self._started[path, version_of(path)] = _in_background(lambda: sha256_of(path))

    def start(self, paths: Mapping[str, Path]) -> Future[dict[str, str]]:
        def hash_of(path: Path) -> str:
            earlier = self._started.get((path, version_of(path)))
            return earlier.result() if earlier else sha256_of(path)

        return _in_background(lambda: {name: hash_of(path) for name, path in paths.items()})


def _in_background(work: Callable[[], Result]) -> Future[Result]:
    """On a daemon thread, as an error or Ctrl-C would have to wait for an executor's."""
    result = Future[Result]()

    def run() -> None:
        try:
            result.set_result(work())
        except Exception as error:
            result.set_exception(error)

    Thread(target=run, daemon=True).start()
    return result


def version_of(path: Path) -> Hashable:
    """Changes when the file is saved, and so tells whether its hash still holds."""
    with path.open("rb") as file:  # NFS would answer a bare stat() from its cache
        status = os.fstat(file.fileno())
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
