"""Checksums of a tokenizer's files, which do not depend on how a file is laid out."""

from __future__ import annotations

import json
import zlib
from pathlib import Path
from typing import Any

_PATTERNS = ("tokenizer*.json", "*tokens*.json", "*vocab*.json", "vocab.txt", "merges.txt")
_BY_KEY = ("tokenizer.json", "tokenizer_config.json", "special_tokens_map.json")


def digests_of(folder: Path) -> dict[str, int]:
    """One for each file, or for each top-level key of a file of settings."""
    digests = {}
    for path in sorted({path for pattern in _PATTERNS for path in folder.glob(pattern)}):
        content = path.read_bytes()
        if path.name in _BY_KEY:
            settings = json.loads(content).items()
            digests.update({f"{key} in {path.name}": _checksum(value) for key, value in settings})
        elif path.suffix == ".json":
            digests[path.name] = _checksum(json.loads(content))
        else:
            digests[path.name] = zlib.crc32(b"\n".join(content.rstrip().splitlines()))
    return digests


def _checksum(value: Any) -> int:
    return zlib.crc32(json.dumps(value, sort_keys=True).encode())
