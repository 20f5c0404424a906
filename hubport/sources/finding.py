"""Finds the checkpoint in SOURCE, by names wherever they suffice."""

from collections.abc import Sequence
from pathlib import Path

from hubport.conversion.companions import files_at
from hubport.errors import SourceError
from hubport.formats.tf_paths import SAVED_MODEL, bundle_prefix
from hubport.sources.shards import refuse_shards, without_joined_shards

ORIGINALS = ("*.pt", "*.pth", "*.dnn", "*.index", SAVED_MODEL, "*.h5", "*.h5.index.json")
TRANSFORMERS_WEIGHTS = (
    *("model.safetensors", "model.safetensors.index.json"),
    *("pytorch_model.bin", "pytorch_model.bin.index.json"),
)
"""In the order in which transformers prefers them."""
FLAX_WEIGHTS = ("flax_model.msgpack", "flax_model.msgpack.index.json")
"""These count only where nothing that transformers 5 can load lies beside them."""
STATE_DICTS = ("*.ckpt", "*.bin")
"""Much else has these suffixes, so they count only where SOURCE holds none of the others."""

_CHECKPOINT_DEPTH = 8
_PICK_ONE = "give one as the source, or pick it from an archive with ARCHIVE#path=folder/file"
_NOT_MODELS = (
    *("optimizer.pt", "scheduler.pt", "scaler.pt", "rng_state*.pth", "*-of-*.h5"),
    *("optimizer.bin", "scheduler.bin", "training_args.bin", "*-of-*.bin"),
    "*-contact-regression.pt",  # a head of the ESM that it is named after
)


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
        _refuse_t5x([source] if source.name == "checkpoint" else [])
        return [_named_file(source)]
    for depth in range(_CHECKPOINT_DEPTH):
        originals, weights = (
            _at(source, depth, each) for each in (ORIGINALS, TRANSFORMERS_WEIGHTS)
        )
        # Weights in transformers' own format count only where no original lies beside them.
        if originals := _without_layers(without_joined_shards(originals), weights):
            refuse_shards(originals)
            return originals
        if weights := weights or _at(source, depth, FLAX_WEIGHTS):
            return weights[:1] if len({path.parent for path in weights}) == 1 else weights
    for depth in range(_CHECKPOINT_DEPTH):
        found = [p for p in _at(source, depth, STATE_DICTS) if p.suffix != ".bin" or _is_torch(p)]
        if found := _without_layers(found, []):
            return found
    if found := _at(source, 0, ("*.keras", "*.hdf5")):  # their reader says what they are
        return found
    for depth in range(_CHECKPOINT_DEPTH):
        _refuse_t5x(files_at(source, depth, "checkpoint"))
    known = ORIGINALS + TRANSFORMERS_WEIGHTS + FLAX_WEIGHTS + STATE_DICTS
    raise SourceError(
        f"{source} holds no checkpoint",
        hint=f"hubport looks for {', '.join(known)}; give any other file by its path",
    )


def _refuse_t5x(states: Sequence[Path]) -> None:
    """T5X writes a file called `checkpoint`, and beside it a folder for each weight."""
    for folder in (state.parent for state in states):
        if any(folder.glob("target.*/")):
            raise SourceError(
                f"{folder} is a T5X checkpoint, which hubport cannot read",
                hint="T5, mT5 and ByT5 were also released for Mesh TensorFlow, and those convert",
            )


def _at(source: Path, depth: int, patterns: Sequence[str]) -> list[Path]:
    found = (path for glob in patterns for path in files_at(source, depth, glob))
    return [path for path in found if not any(map(path.match, _NOT_MODELS))]


def _without_layers(found: list[Path], weights: Sequence[Path]) -> list[Path]:
    """A projection that was saved beside its encoder is no second checkpoint."""
    if not found or len(found) + len(weights) == 1:
        return found
    from hubport.sources.state_dicts import lone_layer

    models = [path for path in found if not lone_layer(path)]
    return models if models or weights else found


def _is_torch(path: Path) -> bool:
    from hubport.formats.torch_file import is_torch_file

    return is_torch_file(path)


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
