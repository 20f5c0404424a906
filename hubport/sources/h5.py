"""`tf_model.h5`, whole or in shards, as transformers' TensorFlow classes saved it."""

import re
from collections.abc import Mapping
from pathlib import Path

from hubport.conversion.draft import Draft
from hubport.errors import SourceError
from hubport.formats.hdf5 import read_hdf5
from hubport.formats.tensor import Tensor
from hubport.mapping.rules import Rule, drop, duplicate
from hubport.reference.workers.wire import Shards
from hubport.sources.keras import KerasCheckpoint
from hubport.sources.keras_parts import CLASS_SCOPE
from hubport.sources.weight_files import read_weight_map, shard_path

_OPTIMIZER = "optimizer_weights"
_WHOLE_MODEL = "model_weights/"
_NUMBERED = re.compile(r"(.*/)?vars/\d+")
_SAVE_AGAIN = (
    "load it in Keras, then call save_pretrained on the model of transformers in it; "
    "save a BERT of TF Hub or the Model Garden as a SavedModel"
)


def read_h5(path: Path, draft: Draft) -> KerasCheckpoint:
    draft.depend_on(path)
    if path.suffix == ".keras":
        raise SourceError(
            f"{path.name} is a Keras archive (.keras), and not in transformers' layout",
            hint=_SAVE_AGAIN,
        )
    if path.suffix == ".json":
        tensors, shards = _read_shards(path, draft)
        return KerasCheckpoint(path, tensors, (), {"files": shards, "index": path})
    datasets = read_hdf5(path)
    if datasets and all(map(_NUMBERED.fullmatch, datasets)):
        raise SourceError(
            f"{path.name} is a Keras weights file (.weights.h5), whose variables have numbers and "
            "no names, and not in transformers' layout",
            hint=_SAVE_AGAIN,
        )
    return _by_variable(path, datasets)


def _by_variable(path: Path, datasets: Mapping[str, Tensor]) -> KerasCheckpoint:
    """Keras files each variable under every top layer that uses it: `layer/variable:0`."""
    tensors: dict[str, Tensor] = {}
    drops: list[Rule] = [drop(f"{_OPTIMIZER}/*", because="optimizer slot")]
    places = {}
    for dataset, tensor in datasets.items():
        place = dataset.removeprefix(_WHOLE_MODEL).removesuffix(":0")
        layer, _, variable = place.partition("/")
        if variable in tensors:
            drops.append(duplicate(place, of=variable))
        is_variable = variable and variable not in tensors and layer != _OPTIMIZER
        name = variable if is_variable else place
        tensors[name], places[name] = tensor, place
    # In transformers' own files, the model's name is a scope and never a layer.
    in_a_model = [name for name in datasets if CLASS_SCOPE.fullmatch(name.partition("/")[0])]
    is_whole = any(name.startswith(_WHOLE_MODEL) for name in datasets)
    is_wrapped = is_whole or 2 * len(in_a_model) > len(datasets)
    files: Shards = {"files": [path], "index": None}
    return KerasCheckpoint(path, tensors, drops, files, places=places, is_wrapped=is_wrapped)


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
