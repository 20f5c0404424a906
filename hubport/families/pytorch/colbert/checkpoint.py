"""The two ways in which ColBERT has saved itself, read into one shape."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from hubport.sdk import Draft, SourceError, Tensor, Text, read_json
from hubport.sdk.pytorch import StandIn, TorchCheckpoint, modern_name

ARCHITECTURE = "HF_ColBERT"
METADATA = "artifact.metadata"
PROJECTION = "linear.weight"

_WEIGHTS, _ARGUMENTS = "model_state_dict", "arguments"


@dataclass(frozen=True)
class ColbertCheckpoint:
    version: Literal[1, 2]
    path: Path
    tensors: Mapping[str, Tensor]
    stored: Mapping[str, Any]
    """The options of the training run, private ones included."""
    base_names: tuple[object, ...]
    """What it calls the model that it started from: Hub names, or paths on another machine."""
    metadata_file: Path | None = None

    def rows_under(self, scope: str) -> int | None:
        """How many tokens the encoder has embeddings for, if it is stored under `scope`."""
        table = self.tensors.get(f"{scope}.embeddings.word_embeddings.weight")
        return table.shape[0] if table and table.shape else None


def is_colbert(checkpoint: TorchCheckpoint) -> bool:
    """A v1 file is told by its content, whatever its suffix."""
    saved, config = checkpoint.saved, checkpoint.path.with_name("config.json")
    if checkpoint.is_folder:
        return (
            config.with_name(METADATA).is_file()
            or (config.is_file() and read_json(config).get("architectures") == [ARCHITECTURE])
            or PROJECTION in map(_bare_name, checkpoint.tensors)
        )
    if not (isinstance(saved, dict) and isinstance(saved.get(_WEIGHTS), dict)):
        return False
    names = set(map(_bare_name, saved[_WEIGHTS]))
    # A layer of that name with a bias is someone's classifier.
    return _ARGUMENTS in saved or (PROJECTION in names and "linear.bias" not in names)


def read_dnn(checkpoint: TorchCheckpoint, draft: Draft) -> ColbertCheckpoint:
    path, saved = checkpoint.path, checkpoint.saved
    arguments = saved.get(_ARGUMENTS) or {}
    if isinstance(arguments, StandIn):  # a Namespace
        arguments = arguments.state
    if not isinstance(arguments, dict):
        raise SourceError(f"the {_ARGUMENTS} of {path.name} are no mapping")
    leave_out(draft, saved, but={_WEIGHTS, _ARGUMENTS})
    tensors = _renamed(saved[_WEIGHTS])
    named = (arguments.get(key) for key in ("model", "model_name", "base_model"))
    # v1's code has its base written in, and so has ColBERT-X's.
    is_roberta = any(name.startswith("roberta.") for name in tensors)
    base = next(filter(None, named), "xlm-roberta-large" if is_roberta else "bert-base-uncased")
    return ColbertCheckpoint(1, path, tensors, arguments, (base,))


def read_folder(checkpoint: TorchCheckpoint, draft: Draft) -> ColbertCheckpoint:
    weights, tensors = checkpoint.path, _renamed(checkpoint.tensors)
    metadata, config = weights.with_name(METADATA), weights.with_name("config.json")
    loaded_from = read_json(config).get("_name_or_path") if config.is_file() else None
    if not metadata.is_file():
        return ColbertCheckpoint(2, weights, tensors, {}, (loaded_from,))
    stored = read_json(draft.depend_on(metadata, Text.JSON))
    if isinstance(stored.get("config"), dict):  # as an index stores it
        leave_out(draft, stored, but={"config"})
        stored = stored["config"]
    # Training takes its tokenizer from `checkpoint`. `model_name` only picks the model's class.
    base_names = (stored.get("checkpoint"), loaded_from, stored.get("model_name"))
    return ColbertCheckpoint(2, weights, tensors, stored, base_names, metadata)


def leave_out(draft: Draft, stored: Mapping[Any, Any], *, but: set[str]) -> None:
    """Name the keys that are not on an allow-list, and so stay behind."""
    names = {str(key) for key, value in stored.items() if key not in but and value is not None}
    draft.left_out[:] = sorted(names.union(draft.left_out))


def _renamed(state: Mapping[Any, Any]) -> dict[str, Tensor]:
    tensors: dict[str, Tensor] = {}
    for name, tensor in state.items():
        if not isinstance(tensor, Tensor):
            raise SourceError(f"{name}, among the weights, is no tensor")
        if (bare := _bare_name(name)) in tensors:
            raise SourceError(f"{bare} is stored under two names")
        tensors[bare] = tensor
    return tensors


def _bare_name(name: object) -> str:
    """Without the scope of DistributedDataParallel."""
    return modern_name(str(name).removeprefix("module."))
