"""Finds the checkpoint in SOURCE, by names alone unless there are several."""

from collections.abc import Sequence
from pathlib import Path

from hubport.conversion.companions import files_at
from hubport.errors import SourceError
from hubport.formats.tf_paths import SAVED_MODEL, bundle_prefix

ORIGINALS = ("*.pt", "*.pth", "*.dnn", "*.index", SAVED_MODEL, "*.h5", "*.h5.index.json")
TRANSFORMERS_WEIGHTS = (
    *("model.safetensors", "model.safetensors.index.json"),
    *("pytorch_model.bin", "pytorch_model.bin.index.json"),
)
"""In the order in which transformers prefers them."""

_CHECKPOINT_DEPTH = 8
_PICK_ONE = "give one as the source, or pick it from an archive with ARCHIVE#path=folder/file"
_NOT_MODELS = ("optimizer.pt", "scheduler.pt", "scaler.pt", "rng_state*.pth", "*-of-*.h5")


def find_checkpoint(source: Path, *, newest: bool = False) -> Path:
    """The one file that stands for the checkpoint in or at `source`, or for its `newest` step."""
    found = find_checkpoints(source)
    if len(found) == 1:
        return found[0]
    if newest:
        from hubport.sources.weights.run import newest_of

        return newest_of(found)
    return _only(found)


def find_checkpoints(source: Path) -> Sequence[Path]:
    """A file for each of those that are nearest the top."""
    if not source.is_dir():
        return [_named_file(source)]
    for depth in range(_CHECKPOINT_DEPTH):
        # Weights in transformers' own format count only where no original lies beside them.
        for patterns in (ORIGINALS, TRANSFORMERS_WEIGHTS):
            found = [path for glob in patterns for path in files_at(source, depth, glob)]
            found = [path for path in found if not any(map(path.match, _NOT_MODELS))]
            if found:
                is_one_folder = len({path.parent for path in found}) == 1
                is_one_model = is_one_folder and patterns is TRANSFORMERS_WEIGHTS
                return found[:1] if is_one_model else found
    raise SourceError(
        f"{source} holds no checkpoint",
        hint=f"hubport looks for {', '.join(ORIGINALS + TRANSFORMERS_WEIGHTS)}; "
        "give any other file by its path",
    )


def _named_file(source: Path) -> Path:
    if prefix := bundle_prefix(source):
        return Path(f"{prefix}.index")
    if not source.is_file():
        raise SourceError(f"{source} does not exist")
    return source


def _only(found: Sequence[Path]) -> Path:
    # Of the checkpoints of one TensorFlow run, the `checkpoint` file names the one in use.
    is_tensorflow = {(path.parent, path.suffix) for path in found} == {(found[0].parent, ".index")}
    if is_tensorflow and (state := found[0].with_name("checkpoint")).is_file():
        return _named_file(state)
    from hubport.sources.weights.run import is_one_run

    hint = f"{_PICK_ONE}; --average takes their mean" if is_one_run(found) else _PICK_ONE
    listed = "".join(f"\n  - {path}" for path in found)
    raise SourceError(f"there are several checkpoints:{listed}", hint=hint)
