"""Plain torch files, and transformers' weights: safetensors or `.bin`, whole or in shards."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from hubport.conversion.companions import files_at
from hubport.conversion.draft import Draft
from hubport.errors import SourceError
from hubport.formats.tensor import Tensor
from hubport.sources.checkpoint import Checkpoint
from hubport.sources.finding import TRANSFORMERS_WEIGHTS
from hubport.sources.state_dicts import find_state_dict, lone_layer
from hubport.sources.weight_files import read_weight_files

_MODULE_WEIGHTS = ("[1-9]_*/*.safetensors", "[1-9]_*/*.bin")
"""Where sentence-transformers and PyLate keep the layers after the encoder."""
_TORCH_FILES = ("*.pt", "*.pth", "*.bin")
_OLD_NORM_NAMES = {"gamma": "weight", "beta": "bias"}
_PARALLEL, _STATE = "module.", "model_state_dict"


@dataclass(frozen=True)
class TorchCheckpoint(Checkpoint):
    """Weights in a transformers folder, or any other file that `torch.save` wrote."""

    framework = "pytorch"
    honours = ("base",)

    saved: Any = None
    """All that such a file holds. None for a folder."""
    others: Sequence[str] = ()
    """The names of its entries beside the state dict, which is in `tensors`."""

    @classmethod
    def of(cls, path: Path, saved: Any, draft: Draft) -> Self:
        """ColBERT, bundles and some plug-ins read `saved`, so edits are made there too."""
        found = find_state_dict(saved)
        if draft.edits and isinstance(saved, dict) and isinstance(saved.get(_STATE), dict):
            saved = saved | {_STATE: _edited_state(saved[_STATE], draft)}
        elif draft.edits and found.tensors and found.tensors.keys() <= saved.keys():
            saved = _edited_state(saved, draft)
        elif draft.edits and found.tensors:
            return cls(path, edit_weights(found.tensors, draft), saved, found.others)
        return cls(path, find_state_dict(saved).tensors, saved, found.others)

    def layers_beside(self, width: int | None = None) -> list[str]:
        """The files beside it that hold a later layer, as from an encoder of this `width`."""
        folder = self.path.parent
        globs = _MODULE_WEIGHTS if (folder / "modules.json").is_file() else ()
        found = [path for glob in globs for path in folder.glob(glob)]
        for path in (path for glob in _TORCH_FILES for path in files_at(folder, 0, glob)):
            if (
                path != self.path
                and (layer := lone_layer(path))
                and width in (None, layer.shape[1])
            ):
                found.append(path)
        return sorted(path.relative_to(folder).as_posix() for path in found)

    def unknown(self, names: Sequence[str]) -> SourceError:
        return SourceError(
            f"{self.path.name} is a PyTorch file, but no checkpoint that hubport knows",
            hint="it holds no state dict; if it is a whole pickled model, load it with its own "
            "code and save its state_dict()",
        )

    @property
    def is_folder(self) -> bool:
        return self.path.name in TRANSFORMERS_WEIGHTS and self.saved is None


def read_weights(path: Path, draft: Draft) -> dict[str, Tensor]:
    """`path` is a weights file, or the index of several."""
    return read_weight_files(path, draft.depend_on)


def edit_weights(tensors: Mapping[str, Tensor], draft: Draft) -> Mapping[str, Tensor]:
    """Refusals show names without the scope of DistributedDataParallel, so edits may too."""
    top = _PARALLEL if all(name.startswith(_PARALLEL) for name in tensors) else ""
    shown = {name: modern_name(name.removeprefix(top)) for name in tensors}
    return draft.edit(tensors, shown, top).tensors


def _edited_state(state: Mapping[Any, Any], draft: Draft) -> dict[Any, Any]:
    """Whatever is no tensor stays, for the family to check."""
    tensors = {n: t for n, t in state.items() if isinstance(n, str) and isinstance(t, Tensor)}
    others = {name: value for name, value in state.items() if name not in tensors}
    return {**edit_weights(tensors, draft), **others}


def modern_name(name: str) -> str:
    """Early checkpoints call a layer norm's parameters as TensorFlow does."""
    return re.sub(r"(?<=LayerNorm\.)(gamma|beta)$", lambda old: _OLD_NORM_NAMES[old[0]], name)
