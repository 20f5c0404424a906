"""The SHA-256 of files."""

import hashlib
from collections.abc import Iterable
from pathlib import Path

_BLOCK_BYTES = 4 << 20


def sha256_of(path: Path) -> str:
    """In large blocks: after each, a thread must wait for its turn at the interpreter."""
    digest, block = hashlib.sha256(), memoryview(bytearray(_BLOCK_BYTES))
    with path.open("rb", buffering=0) as file:
        while count := file.readinto(block):
            digest.update(block[:count])
    return digest.hexdigest()


def sha256_of_each(paths: Iterable[Path]) -> dict[Path, str]:
    return {path: sha256_of(path) for path in paths}
