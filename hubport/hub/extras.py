"""The author's further files, such as a licence or a figure, which go to the Hub with the card."""

import shutil
from collections.abc import Collection, Iterable
from fnmatch import fnmatchcase
from pathlib import Path

from hubport.errors import UsageError
from hubport.hashing import sha256_of

# A loader would read these, and so run another model than the one that was verified.
_PART_OF_A_MODEL = (
    *("*.safetensors", "*.bin", "*.h5", "*.msgpack", "*.model", "*.spm", "*.jinja", "*.metadata"),
    *("*config*.json", "*token*.json", "*.index.json", "modules.json", "*vocab*", "*merges*"),
    *("*.codes", "*.bpe", "dict.txt"),
    *("readme.md", "hubport*", ".git*"),
)


def check_extras(paths: Iterable[Path]) -> None:
    names = set()
    for path in paths:
        if not path.is_file():
            raise UsageError(f"--card files: {path} is no file")
        if any(fnmatchcase(path.name.lower(), pattern) for pattern in _PART_OF_A_MODEL):
            raise UsageError(
                f"--card files: under the name {path.name}, it would alter the model or its card",
                hint="rename it; `readme` takes a README",
            )
        if path.name in names:
            raise UsageError(f"--card files: two are called {path.name}")
        names.add(path.name)


def add_extras(paths: Iterable[Path], folder: Path, proved: Collection[str]) -> dict[str, str]:
    """Returns their hashes. Of two with one name, the later stays."""
    by_name = {path.name: path for path in paths}
    check_extras(by_name.values())
    for name in by_name.keys() & proved:
        raise UsageError(f"--card files: {name} is one of the model's own files", hint="rename it")
    return {
        name: sha256_of(shutil.copyfile(path, folder / name))
        for name, path in sorted(by_name.items())
    }
