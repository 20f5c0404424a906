"""`--user-dir`: a plug-in of the original's framework. Here it is only hashed, and never run."""

import os
from dataclasses import dataclass
from glob import glob
from pathlib import Path
from typing import Self

from hubport.errors import UsageError
from hubport.hashing import sha256_of

_ENTRY_POINTS = ("__init__.py", "models/**/*.py", "tasks/**/*.py")
"""What fairseq imports from the folder."""
_CODE_AND_CONFIG = (".py", ".so", ".pyd", ".json", ".yaml", ".yml", ".txt")
"""Checkpoints and training data often lie in the same folder, and are no part of the plug-in."""


@dataclass(frozen=True)
class UserDirRecord:
    name: str
    files: dict[str, str]
    """The SHA-256 of each of its files, by its path within the plug-in."""

    @classmethod
    def of(cls, folder: Path) -> Self:
        if not folder.is_dir():
            raise UsageError(f"--user-dir {folder}: there is no such folder")
        if not any(any(folder.glob(pattern)) for pattern in _ENTRY_POINTS):
            inner = min((path.parent for path in folder.glob("*/__init__.py")), default=None)
            raise UsageError(
                f"--user-dir {folder} is no fairseq plug-in: it has no __init__.py, "
                "and no code in models/ or tasks/",
                hint=f"try --user-dir {inner}" if inner else "give the folder that training had",
            )
        files = {name: sha256_of(folder / name) for name in files_of_user_dir(folder)}
        return cls(package_path(folder).name, files)

    def __str__(self) -> str:
        return f"{self.name}, a fairseq plug-in (--user-dir), is part of the original."


def package_path(folder: Path) -> Path:
    """Its last part is the package's name, so `..` is resolved and a link is not."""
    return Path(os.path.normpath(folder.absolute()))


def files_of_user_dir(folder: Path) -> list[str]:
    # Unlike `Path.rglob`, this follows links as an import does, and leaves out hidden folders.
    paths = map(Path, sorted(glob("**", root_dir=folder, recursive=True)))  # noqa: PTH207
    return [p.as_posix() for p in paths if p.suffix in _CODE_AND_CONFIG and (folder / p).is_file()]
