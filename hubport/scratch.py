"""Temporary folders that a killed run does not leave behind for good."""

import glob
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock

_LOCK = ".hubport-lock"
_CLAIMED = ".hubport-claimed"
"""Made once the lock is held, so that a folder is never taken for abandoned before that."""


@contextmanager
def scratch_folder(prefix: str, parent: Path | None = None) -> Iterator[Path]:
    """Yield a new folder, after removing those with the same prefix whose owners have died."""
    parent = parent or Path(tempfile.gettempdir())
    for folder in abandoned(prefix, parent):
        shutil.rmtree(folder, ignore_errors=True)
    folder = Path(tempfile.mkdtemp(prefix=prefix, dir=parent))
    lock = FileLock(folder / _LOCK)
    try:
        with suppress(OSError, NotImplementedError):  # without locks, it is merely never swept
            lock.acquire(blocking=False)
            (folder / _CLAIMED).touch()
        yield folder
    finally:
        lock.release()
        shutil.rmtree(folder, ignore_errors=True)


def abandoned(prefix: str, parent: Path) -> list[Path]:
    return list(filter(_is_abandoned, parent.glob(f"{glob.escape(prefix)}*")))


def _is_abandoned(folder: Path) -> bool:
    """The kernel frees the lock of a process that dies."""
    with suppress(OSError, NotImplementedError):  # in use, or another user's
        if not folder.is_symlink() and (folder / _CLAIMED).exists():
            with FileLock(folder / _LOCK).acquire(blocking=False):
                return True
    return False
