"""`flax_model.msgpack`, whole or in shards, as transformers' Flax classes saved it."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from hubport.conversion.draft import Draft
from hubport.errors import SourceError
from hubport.formats.flax_file import read_flax_file
from hubport.formats.tensor import Tensor
from hubport.reference.workers.wire import Shards
from hubport.sources.checkpoint import Checkpoint
from hubport.sources.weight_files import read_weight_map, shard_path


@dataclass(frozen=True)
class FlaxCheckpoint(Checkpoint):
    """Its tensors go by their paths in the tree of parameters, as `bert/pooler/dense/kernel`."""

    framework = "flax"

    files: Shards


def read_flax(path: Path, draft: Draft) -> FlaxCheckpoint:
    draft.depend_on(path)
    files: Shards = {"files": [path], "index": None}
    if path.suffix == ".json":
        weight_map = read_weight_map(path)
        paths = [shard_path(path, name) for name in sorted(set(weight_map.values()))]
        files = {"files": paths, "index": path}
        tensors = _read_shards(path, weight_map, [draft.depend_on(each) for each in paths])
    else:
        tensors = read_flax_file(path)
    return FlaxCheckpoint(path, draft.edit(tensors).tensors, files)


def _read_shards(
    index: Path, weight_map: Mapping[str, str], paths: list[Path]
) -> dict[str, Tensor]:
    tensors: dict[str, Tensor] = {}
    for path in paths:
        held = read_flax_file(path)
        listed = {name for name, shard in weight_map.items() if shard == path.name}
        if odd := listed ^ held.keys():
            raise SourceError(f"{index.name} and {path.name} disagree on where {min(odd)} is")
        tensors |= held
    return tensors
