"""The SHA-256 of files."""

import hashlib
import os
from collections.abc import Hashable, Mapping
from concurrent.futures import Future
from pathlib import Path
from threading import Thread

_BLOCK_BYTES = 4 << 20


def sha256_of(path: Path) -> str:
    """In large blocks: after each, a thread must wait for its turn at the interpreter."""
    digest, block = hashlib.sha256(), memoryview(bytearray(_BLOCK_BYTES))
    with path.open("rb", buffering=0) as file:
        while count := file.readinto(block):
            digest.update(block[:count])
    return digest.hexdigest()


def start_hashing(paths: Mapping[str, Path]) -> Future[dict[str, str]]:
    """On a daemon thread, as an error or Ctrl-C would have to wait for an executor's."""
    hashes = Future[dict[str, str]]()

    def run() -> None:
        try:
            hashes.set_result({name: sha256_of(path) for name, path in paths.items()})
        except Exception as error:
            hashes.set_exception(error)

    Thread(target=run, daemon=True).start()
    return hashes


def version_of(path: Path) -> Hashable:
    """Changes when the file is saved, and so tells whether its hash still holds."""
    with path.open("rb") as file:  # NFS would answer a bare stat() from its cache
        status = os.fstat(file.fileno())
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
