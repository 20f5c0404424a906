"""Unpacked archives in the cache. Each has a list of its files' hashes, to detect damage."""

import json
from pathlib import Path

from hubport.cache import cache_folder
from hubport.hashing import sha256_of


def folder_of(sha256: str) -> Path:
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
