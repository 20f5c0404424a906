"""`tf_model.h5`, whole or in shards, as transformers' TensorFlow classes saved it."""

from pathlib import Path

from hubport.conversion.draft import Draft
from hubport.errors import SourceError
from hubport.formats.hdf5 import read_hdf5
from hubport.formats.tensor import Tensor
from hubport.mapping.rules import Rule, drop, duplicate
from hubport.sources.keras import KerasCheckpoint
from hubport.sources.pytorch import read_weight_map, shard_path

_OPTIMIZER = "optimizer_weights"


def read_h5(path: Path, draft: Draft) -> KerasCheckpoint:
    draft.depend_on(path)
    if path.suffix == ".json":
        tensors, shards = _read_shards(path, draft)
        return KerasCheckpoint(path, tensors, (), {"files": shards, "index": path})
    tensors, drops = _read_layers(path)
    return KerasCheckpoint(path, tensors, drops, {"files": [path], "index": None})


def _read_layers(path: Path) -> tuple[dict[str, Tensor], list[Rule]]:
    """Keras files each variable under every top layer that uses it: `layer/variable:0`."""
    tensors: dict[str, Tensor] = {}
    drops: list[Rule] = [drop(f"{_OPTIMIZER}/*", because="optimizer slot")]
    for dataset, tensor in read_hdf5(path).items():
        place = dataset.removeprefix("model_weights/").removesuffix(":0")
        layer, _, variable = place.partition("/")
        if variable in tensors:
            drops.append(duplicate(place, of=variable))
        is_variable = variable and variable not in tensors and layer != _OPTIMIZER
        tensors[variable if is_variable else place] = tensor
    return tensors, drops


def _read_shards(index: Path, draft: Draft) -> tuple[dict[str, Tensor], list[Path]]:
    """A shard files most variables without their first scope, which the index still has."""
    weight_map = read_weight_map(index)
    shards = {name: shard_path(index, name) for name in sorted(set(weight_map.values()))}
    unlisted = {name: read_hdf5(draft.depend_on(path)) for name, path in shards.items()}
    tensors = {}
    for variable, shard in weight_map.items():
        datasets = unlisted[shard]
        dataset = variable if variable in datasets else variable.partition("/")[2]
        if dataset not in datasets:
            raise SourceError(f"{index.name} puts {variable} in {shard}, which does not hold it")
        tensors[variable.removesuffix(":0")] = datasets.pop(dataset)
    for shard, datasets in unlisted.items():
        if datasets:
            raise SourceError(f"{shard} holds {min(datasets)}, which {index.name} does not list")
    return tensors, list(shards.values())
