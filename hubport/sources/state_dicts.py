"""Where the weights are in a file that a training loop or Lightning saved."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hubport.errors import SourceError
from hubport.formats.tensor import Tensor
from hubport.formats.torch_file import read_torch_file

_DEPTH = 3
_TRAINING_STATE = re.compile(r"optim|sched|scaler|callbacks|loops|hyper_?param|hparams|rng", re.I)
_LARGEST_LAYER = 64 << 20

_Place = tuple[str, ...]


@dataclass(frozen=True)
class StateDict:
    tensors: Mapping[str, Tensor]
    others: list[str]
    """The file's other entries, such as the optimizer's state."""


def find_state_dict(saved: object) -> StateDict:
    """Of several state dicts none is preferred: each tensor's name then starts with its key."""
    if not isinstance(saved, dict):
        return StateDict({}, [])
    found = dict(_state_dicts(saved, ()))
    tensors = {
        ".".join((*place, name)) if len(found) > 1 else name: tensor
        for place, state in found.items()
        for name, tensor in state.items()
    }
    taken = {(*place, name) for place, state in found.items() for name in state}
    scopes = {place[:end] for place in found for end in range(len(place) + 1)}
    return StateDict(tensors, sorted(_others(saved, (), taken, scopes)))


def read_state_dict(path: Path) -> Mapping[str, Tensor]:
    """The tensors of a torch file that accompanies the checkpoint."""
    return find_state_dict(read_torch_file(path)).tensors


def lone_layer(path: Path) -> Tensor | None:
    """The matrix of a torch file that holds one linear layer and nothing else."""
    try:
        saved = read_torch_file(path) if path.stat().st_size <= _LARGEST_LAYER else None
    except (OSError, SourceError):
        return None
    tensors = [saved] if isinstance(saved, Tensor) else [*find_state_dict(saved).tensors.values()]
    ranks = sorted(len(tensor.shape) for tensor in tensors)
    return max(tensors, key=lambda each: len(each.shape)) if ranks in ([2], [1, 2]) else None


def _state_dicts(
    saved: Mapping[Any, Any], place: _Place
) -> Iterator[tuple[_Place, dict[str, Tensor]]]:
    entries = {key: value for key, value in saved.items() if isinstance(key, str)}
    tensors = {key: value for key, value in entries.items() if isinstance(value, Tensor)}
    # A loss is a scalar and a random generator's state is bytes, so neither makes a state dict.
    if any(tensor.is_float and tensor.shape for tensor in tensors.values()):
        yield place, tensors
    for key, value in entries.items() if len(place) < _DEPTH else ():
        if isinstance(value, dict) and value is not saved and not _TRAINING_STATE.search(key):
            yield from _state_dicts(value, (*place, key))


def _others(
    saved: Mapping[Any, Any], place: _Place, taken: set[_Place], scopes: set[_Place]
) -> Iterator[str]:
    for key, value in saved.items():
        if (entry := (*place, str(key))) in scopes and isinstance(value, dict):
            yield from _others(value, entry, taken, scopes)
        elif entry not in taken and value is not None:
            yield ".".join(entry)
