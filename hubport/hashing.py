"""The SHA-256 of files."""

import hashlib
import os
from collections.abc import Hashable, Iterable
from pathlib import Path

_BLOCK_BYTES = 4 << 20


def sha256_of(path: Path) -> str:
    """In large blocks: after each, a thread must wait for its turn at the interpreter."""
    digest, block = hashlib.sha256(), memoryview(bytearray(_BLOCK_BYTES))
    with path.open("rb", buffering=0) as file:
        while count := file.readinto(block):
            digest.update(block[:count])
    return digest.hexdigest()


def version_of(path: Path) -> Hashable:
    """Changes when the file is saved, and so tells whether its hash still holds."""
    with path.open("rb") as file:  # NFS would answer a bare stat() from its cache
        status = os.fstat(file.fileno())
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def sha256_of_each(paths: Iterable[Path]) -> dict[Path, str]:
    return {path: sha256_of(path) for path in paths}
