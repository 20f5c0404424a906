"""transformers' weights: safetensors or `.bin`, whole or in shards with an index."""

import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeGuard

from hubport.errors import SourceError
from hubport.formats.safetensors_file import read_safetensors
from hubport.formats.tensor import Tensor
from hubport.formats.torch_file import read_torch_file
from hubport.tokenization.text import read_json

SAFETENSORS = ("model.safetensors", "model.safetensors.index.json")
PICKLED = ("pytorch_model.bin", "pytorch_model.bin.index.json")


def read_saved_weights(folder: Path) -> dict[str, Tensor]:
    """Those that transformers would load from `folder`."""
    paths = (folder / name for name in (*SAFETENSORS, *PICKLED))
    if (path := next(filter(Path.is_file, paths), None)) is None:
        raise SourceError(f"there is neither a {SAFETENSORS[0]} nor a {PICKLED[0]}")
    return read_weight_files(path)


def read_weight_files(path: Path, opening: Callable[[Path], Path] = Path) -> dict[str, Tensor]:
    """`path` is a weights file, or the index of several. Each file passes through `opening`."""
    if opening(path).suffix != ".json":
        return _read_file(path)
    weight_map = read_weight_map(path)
    tensors: dict[str, Tensor] = {}
    for name in sorted(set(weight_map.values())):
        tensors |= _read_file(opening(shard_path(path, name)))
    if differing := tensors.keys() ^ weight_map.keys():
        raise SourceError(f"{path.name} and its shards disagree about {min(differing)}")
    return tensors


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


def is_plain(saved: object) -> TypeGuard[dict[Any, Tensor]]:
    return isinstance(saved, dict) and all(isinstance(each, Tensor) for each in saved.values())


def _read_file(path: Path) -> dict[str, Tensor]:
    if path.suffix == ".safetensors":
        return read_safetensors(path)
    if not is_plain(saved := read_torch_file(path)):
        raise SourceError(f"{path.name} is not a plain state dict")
    return {str(name): tensor for name, tensor in saved.items()}
