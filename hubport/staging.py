"""An output folder that appears whole or not at all."""

import ctypes
import sys
from collections.abc import Hashable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from hubport.errors import UsageError
from hubport.hashing import sha256_of, version_of
from hubport.manifest import CARD_NAME, MANIFEST_NAME, Manifest
from hubport.scratch import abandoned, scratch_folder

Stamps = frozenset[Hashable]
"""Each file's path, hash and version, as they were when its hash was checked."""

_CHOOSE_ANOTHER = "choose another output folder"
_ASIDE = "old"
_AT_FDCWD, _RENAME_EXCHANGE = -100, 2


def check_output(out: Path, sources: Iterable[Path], intact: Stamps = frozenset()) -> Stamps:
    """Refuse an `out` whose replacement would destroy anything but an earlier conversion.

    Given the result of an earlier check as `intact`, it hashes only what was touched since.
    """
    if any(source.resolve().is_relative_to(out.resolve()) for source in sources):
        raise UsageError(f"{out} holds the source", hint=_CHOOSE_ANOTHER)
    if not out.exists():
        return frozenset()
    if not out.is_dir():
        raise UsageError(f"{out} is a file", hint=_CHOOSE_ANOTHER)
    manifest = Manifest.find(out)
    ours = {*manifest.hashes, *manifest.extras, MANIFEST_NAME, CARD_NAME} if manifest else set()
    names = (
        path.relative_to(out).as_posix()
        for path in out.rglob("*")
        if path.is_symlink() or not path.is_dir()
    )
    if foreign := next((name for name in names if name not in ours), None):
        raise UsageError(
            f"{out} holds files that hubport did not write, such as {foreign}", hint=_CHOOSE_ANOTHER
        )
    hashes = manifest.hashes | manifest.extras if manifest else {}
    return frozenset(
        _check_unedited(out / name, recorded, intact)
        for name, recorded in hashes.items()
        if (out / name).exists()
    )


def _check_unedited(path: Path, recorded: str, intact: Stamps) -> Hashable:
    if path.is_file():
        stamp = (path, recorded, version_of(path))
        if stamp in intact or sha256_of(path) == recorded:
            return stamp
    raise UsageError(f"{path} has changed since hubport wrote it", hint=_CHOOSE_ANOTHER)


@contextmanager
def staged(out: Path) -> Iterator[Path]:
    """Yield an empty folder that takes the place of `out` if the block ends well."""
    out = out.resolve()
    prefix = f".{out.name}.hubport-"
    try:
        out.parent.mkdir(parents=True, exist_ok=True)
        for left_behind in abandoned(prefix, out.parent):
            _put_back(left_behind / _ASIDE, out)
        # Beside `out`, because a rename is atomic only within one file system.
        with scratch_folder(prefix, out.parent) as scratch:
            (new := scratch / "new").mkdir()
            yield new
            if not _exchange(new, out):
                _replace(new, out, aside=scratch / _ASIDE)
    except OSError as error:
        raise UsageError(f"cannot write {out}: {error.strerror or error}") from error


def _exchange(new: Path, out: Path) -> bool:
    """Swap two folders atomically. False if the system cannot, or `out` does not exist."""
    rename = getattr(ctypes.CDLL(None), "renameat2", None) if sys.platform == "linux" else None
    paths = (_AT_FDCWD, bytes(new), _AT_FDCWD, bytes(out))
    return rename is not None and rename(*paths, _RENAME_EXCHANGE) == 0


def _replace(new: Path, out: Path, *, aside: Path) -> None:
    try:
        if out.exists():
            out.rename(aside)
        new.rename(out)
    finally:
        _put_back(aside, out)


def _put_back(aside: Path, out: Path) -> None:
    if aside.exists() and not out.exists():
        aside.rename(out)
