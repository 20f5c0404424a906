"""Which files make up a TensorFlow checkpoint."""

import glob
import re
from pathlib import Path, PureWindowsPath

from hubport.formats.source_file import SourceFile

SAVED_MODEL = "saved_model.pb"
SAVED_MODEL_AS_TEXT = "saved_model.pbtxt"

_SUFFIX = re.compile(r"\.(index|meta|data-\d{5}-of-\d{5})$")
_LATEST = re.compile(r'^model_checkpoint_path:\s*"(.*)"', re.MULTILINE)
_STATE_BYTES = 64 << 10


def bundle_prefix(path: Path) -> Path | None:
    """The checkpoint that `path` is the prefix of, is one file of, or names as the latest."""
    if Path(f"{path}.index").is_file():
        return path
    if not path.is_file():
        return None
    if path.name == "checkpoint":
        return _latest_prefix(path)
    return path.with_name(_SUFFIX.sub("", path.name)) if _SUFFIX.search(path.name[1:]) else None


def data_shards(index: Path) -> list[Path]:
    """The `.data-*` files beside an `.index` file, found by name. Any other file has none."""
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
    meta = Path(f"{prefix}.meta")
    return meta if meta.is_file() else saved_model_of(prefix)


def _latest_prefix(state: Path) -> Path | None:
    text = SourceFile(state).head(_STATE_BYTES).decode("latin-1")
    if not (latest := _LATEST.search(text)):
        return None
    # Text protobuf escapes bytes as C does.
    path = latest[1].encode("latin-1").decode("unicode_escape", "replace")
    path = path.encode("latin-1", "replace").decode(errors="replace")
    # The folder is usually that of the machine that trained the model, so only the name counts.
    prefix = state.parent / PureWindowsPath(path).name
    return prefix if Path(f"{prefix}.index").is_file() else None
