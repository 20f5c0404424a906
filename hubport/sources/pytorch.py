"""Plain torch files, and transformers' weights: safetensors or `.bin`, whole or in shards."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hubport.conversion.draft import Draft
from hubport.errors import SourceError
from hubport.formats.safetensors_file import read_safetensors
from hubport.formats.tensor import Tensor
from hubport.formats.torch_file import read_torch_file
from hubport.sources.checkpoint import Checkpoint
from hubport.sources.finding import TRANSFORMERS_WEIGHTS
from hubport.tokenization.text import read_json

_OLD_NORM_NAMES = {"gamma": "weight", "beta": "bias"}
_PARALLEL, _STATE = "module.", "model_state_dict"


@dataclass(frozen=True)
class TorchCheckpoint(Checkpoint):
    """Weights in a transformers folder, or any other file that `torch.save` wrote."""

    framework = "pytorch"

    saved: Any = None
    """All that such a file holds, in which its family finds the tensors. None for a folder."""

    def unknown(self, names: Sequence[str]) -> SourceError:
        return SourceError(
            f"{self.path.name} is a PyTorch file, but no checkpoint that hubport knows",
            hint="fairseq saves `model` with `args` or `cfg`; ColBERT saves `model_state_dict` "
            "with `arguments`, and a bundle with `init_kwargs`",
        )

    @property
    def is_folder(self) -> bool:
        return self.path.name in TRANSFORMERS_WEIGHTS


def read_weights(path: Path, draft: Draft) -> dict[str, Tensor]:
    """`path` is a weights file, or the index of several."""
    if draft.depend_on(path).suffix != ".json":
        return _read_file(path)
    weight_map = read_weight_map(path)
    tensors: dict[str, Tensor] = {}
    for name in sorted(set(weight_map.values())):
        tensors |= _read_file(draft.depend_on(shard_path(path, name)))
    if differing := tensors.keys() ^ weight_map.keys():
        raise SourceError(f"{path.name} and its shards disagree about {min(differing)}")
    return tensors


def edit_weights(tensors: Mapping[str, Tensor], draft: Draft) -> Mapping[str, Tensor]:
    """Refusals show names without the scope of DistributedDataParallel, so edits may too."""
    top = _PARALLEL if all(name.startswith(_PARALLEL) for name in tensors) else ""
    shown = {name: modern_name(name.removeprefix(top)) for name in tensors}
    return draft.edit(tensors, shown, top).tensors


def edit_saved(saved: Any, draft: Draft) -> Any:
    """All that a file holds, with the edits made to its state dict. Its family checks the rest."""
    state = saved.get(_STATE) if isinstance(saved, dict) else None
    if not (draft.edits and isinstance(state, dict)):
        return saved
    tensors = {n: t for n, t in state.items() if isinstance(n, str) and isinstance(t, Tensor)}
    others = {name: value for name, value in state.items() if name not in tensors}
    return saved | {_STATE: {**edit_weights(tensors, draft), **others}}


def read_weight_map(index: Path) -> Mapping[str, str]:
    weight_map = read_json(index).get("weight_map")
    if not isinstance(weight_map, dict) or not weight_map:
        raise SourceError(f"{index.name} has no weight_map")
    return {name: str(shard) for name, shard in weight_map.items()}


def shard_path(index: Path, name: str) -> Path:
    if Path(name).name != name or "\\" in name:
        raise SourceError(f"{index.name} names a shard outside its folder: {name}")
    if not os.path.isfile(path := index.parent / name):  # noqa: PTH113, as Path raises if too long
        raise SourceError(f"the shard {name} is missing", hint=f"{index.name} lists it")
    return path


def modern_name(name: str) -> str:
    """Early checkpoints call a layer norm's parameters as TensorFlow does."""
    return re.sub(r"(?<=LayerNorm\.)(gamma|beta)$", lambda old: _OLD_NORM_NAMES[old[0]], name)


def _read_file(path: Path) -> dict[str, Tensor]:
    if path.suffix == ".safetensors":
        return read_safetensors(path)
    saved = read_torch_file(path)
    if not (isinstance(saved, dict) and all(isinstance(each, Tensor) for each in saved.values())):
        raise SourceError(f"{path.name} is not a plain state dict")
    return {str(name): tensor for name, tensor in saved.items()}
