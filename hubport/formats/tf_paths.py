"""Which files make up a TensorFlow checkpoint."""

import glob
import re
from pathlib import Path, PureWindowsPath

from hubport.formats.source_file import SourceFile, read_bytes

SAVED_MODEL = "saved_model.pb"
SAVED_MODEL_AS_TEXT = "saved_model.pbtxt"

_SUFFIX = re.compile(r"\.(index|meta|data-\d{5}-of-\d{5})$")
_LATEST = re.compile(r'^model_checkpoint_path:\s*"(.*)"', re.MULTILINE)
_STATE_BYTES = 64 << 10


def bundle_prefix(path: Path) -> Path | None:
    """The checkpoint that `path` is the prefix of, is one file of, or names as the latest."""
    if _with_suffix(path, ".index").is_file():
        return path
    if not path.is_file():
        return None
    if path.name == "checkpoint":
        return _latest_prefix(path)
    return path.with_name(_SUFFIX.sub("", path.name)) if _SUFFIX.search(path.name[1:]) else None


def data_shards(index: Path) -> list[Path]:
    """By their names alone. There are none if `index` is another kind of file."""
    if index.suffix != ".index":
        return []
    return sorted(filter(Path.is_file, index.parent.glob(f"{glob.escape(index.stem)}.data-*-of-*")))


def saved_model_of(prefix: Path) -> Path | None:
    """The file with the graphs, if the checkpoint is the variables of a SavedModel."""
    folder = prefix.absolute().parent
    graphs = (folder.parent / name for name in (SAVED_MODEL, SAVED_MODEL_AS_TEXT))
    return next(filter(Path.is_file, graphs), None) if folder.name == "variables" else None


def graph_file_of(prefix: Path) -> Path | None:
    """The file with the graph that a TF1 checkpoint's variables were saved from."""
    meta = _with_suffix(prefix, ".meta")
    return meta if meta.is_file() else saved_model_of(prefix)


def _with_suffix(prefix: Path, suffix: str) -> Path:
    return Path(f"{prefix}{suffix}")


def _latest_prefix(state: Path) -> Path | None:
    file = SourceFile(state)
    text = read_bytes(file, 0, min(file.size, _STATE_BYTES)).decode("latin-1")
    if not (latest := _LATEST.search(text)):
        return None
    # Text protobuf escapes bytes as C does.
    path = latest[1].encode("latin-1").decode("unicode_escape", "replace")
    path = path.encode("latin-1", "replace").decode(errors="replace")
    # The folder is usually that of the machine that trained the model, so only the name counts.
    prefix = state.parent / PureWindowsPath(path).name
    return prefix if _with_suffix(prefix, ".index").is_file() else None
