"""Chooses the reader for a file. A reader is imported only once it is needed."""

from pathlib import Path

from hubport.conversion.draft import Draft
from hubport.conversion.user_dir import UserDirRecord, package_path
from hubport.formats.tf_paths import SAVED_MODEL, SAVED_MODEL_AS_TEXT
from hubport.sources.checkpoint import Checkpoint
from hubport.sources.finding import TRANSFORMERS_WEIGHTS


def read_checkpoint(path: Path, draft: Draft) -> Checkpoint:
    """Every file that is read is recorded in `draft` as part of the source."""
    if path.name in (SAVED_MODEL, SAVED_MODEL_AS_TEXT):
        return _read_tensorflow(path.parent / "variables/variables", draft)
    if path.suffix == ".index":
        return _read_tensorflow(path.with_suffix(""), draft)
    if path.name.endswith((".h5", ".h5.index.json")):
        from hubport.sources.h5 import read_h5

        return read_h5(path, draft).edited(draft)
    return _read_torch(path, draft)


def _read_tensorflow(prefix: Path, draft: Draft) -> Checkpoint:
    from hubport.formats.tf_bundle import read_bundle
    from hubport.formats.tf_objects import OBJECT_GRAPH
    from hubport.sources.keras import read_objects
    from hubport.sources.tf1 import Tf1Checkpoint

    bundle = read_bundle(prefix)
    for path in bundle.files:
        draft.depend_on(path)
    return (read_objects if OBJECT_GRAPH in bundle.strings else Tf1Checkpoint.of)(bundle, draft)


def _read_torch(path: Path, draft: Draft) -> Checkpoint:
    from hubport.formats.torch_file import read_torch_file
    from hubport.sources.fairseq import FairseqCheckpoint, is_from_fairseq
    from hubport.sources.pytorch import TorchCheckpoint, edit_saved, edit_weights, read_weights

    if path.name in TRANSFORMERS_WEIGHTS:
        return TorchCheckpoint(path, edit_weights(read_weights(path, draft), draft))
    saved = read_torch_file(draft.depend_on(path))
    if is_from_fairseq(saved):
        if isinstance(extra := saved.get("extra_state"), dict) and extra.get("ema"):
            draft.notes.append("The checkpoint's moving average of the weights (EMA) is left out.")
        if folder := draft.recipe.user_dir:
            draft.user_dir = UserDirRecord.of(folder)
            draft.request["user_dir"] = package_path(folder)
        return FairseqCheckpoint.of(path, saved, draft)
    return TorchCheckpoint(path, {}, edit_saved(saved, draft))
