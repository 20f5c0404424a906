"""The files that a local source stands for.

They are chosen by name alone, so that a checkout of Git LFS pointers gives the same choice.
"""

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from hubport.conversion.companions import is_clutter
from hubport.errors import SourceError
from hubport.formats.source_file import lfs_oid
from hubport.formats.tf_paths import (
    SAVED_MODEL,
    SAVED_MODEL_AS_TEXT,
    bundle_prefix,
    data_shards,
    saved_model_of,
)
from hubport.location import Location, scheme_of, split_options

_NEVER_READ = ("__pycache__", "hubport.yaml")
_ARCHIVES = ("*.tar", "*.tgz", "*.zip", "*.gz", "*.bz2", "*.xz")
_TORCH_FILES_NAMED_AS_ARCHIVES = ("*.pt.tar", "*.pth.tar")
# A deny list, because a checkpoint may record any name for its vocabulary, and missing a change is
# worse than converting once too often.
_NO_COMPANIONS = (
    *("*.pt", "*.pth", "*.dnn", "*.h5", "*.bin", "*.safetensors", "*.ckpt", "*.onnx", "*.msgpack"),
    *("*.index", "*.meta", "*.data-*-of-*", "*.index.json", "checkpoint", "events.out.*"),
    *("*.md", "*.py", "*.sh", "*.ipynb", "*.log", *_ARCHIVES),
)
_COMPANIONS_BELOW = ("input0/dict.txt", "label/dict.txt")
"""Where fairseq keeps the dictionaries of a classifier."""


def lfs_pointers(source: Location) -> list[Path]:
    """Those files of a local source that Git LFS has yet to fetch. Any other source has none."""
    location, _, _ = split_options(source)
    path = Path(location)
    if scheme_of(location) or not (path.exists() or bundle_prefix(path)):
        return []
    return list(filter(lfs_oid, files_of(path).values()))


def is_named_as_archive(path: Path) -> bool:
    return _matches(path, _ARCHIVES) and not _matches(path, _TORCH_FILES_NAMED_AS_ARCHIVES)


def files_of(source: Path) -> dict[str, Path]:
    """Every file that a conversion of `source` may read, by its relative path."""
    home, paths = _home_and_files(source)
    return {Path(os.path.relpath(path, home)).as_posix(): path for path in sorted(paths)}


def _home_and_files(source: Path) -> tuple[Path, Iterable[Path]]:
    prefix = source / "variables" if source.is_dir() else bundle_prefix(source)
    if prefix and (graphs := saved_model_of(prefix)):
        return graphs.parent, _under(graphs.parent)
    if source.is_dir():
        return source, _under(source)
    folder = source.parent
    if prefix:
        index, meta = Path(f"{prefix}.index"), Path(f"{prefix}.meta")
        own = [*filter(Path.is_file, [index, meta]), *data_shards(index)]
    elif not source.is_file():
        raise SourceError(f"{source} does not exist")
    elif is_named_as_archive(source):
        return folder, [source]
    elif source.name in (SAVED_MODEL, SAVED_MODEL_AS_TEXT):
        return folder, _under(folder)
    elif shards := re.search(r"(\.\w+)\.index\.json$", source.name):
        own = [source, *folder.glob(f"*{shards[1]}")]
    else:
        own = [source]
    return folder, [*own, *_companions(folder)]


def _companions(folder: Path) -> Iterator[Path]:
    beside = (path for path in _entries(folder) if not _matches(path, _NO_COMPANIONS))
    return filter(Path.is_file, [*beside, *(folder / name for name in _COMPANIONS_BELOW)])


def _under(folder: Path, above: tuple[Path, ...] = ()) -> Iterator[Path]:
    """Follows links, as a conversion does, but not in a circle."""
    if (real := folder.resolve()) not in above:
        for path in _entries(folder):
            if path.is_dir():
                yield from _under(path, (*above, real))
            elif path.is_file():
                yield path


def _entries(folder: Path) -> list[Path]:
    try:
        names = [path.name for path in folder.iterdir()]
    except PermissionError:  # such as lost+found, which a conversion passes over too
        return []
    return [folder / name for name in names if not is_clutter(name) and name not in _NEVER_READ]


def _matches(path: Path, patterns: Iterable[str]) -> bool:
    return any(map(path.match, patterns))
