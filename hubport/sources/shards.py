"""FSDP's shards, which hubport cannot read. Each holds a slice of the parameters, flattened."""

import re
from collections.abc import Sequence
from pathlib import Path

from hubport.errors import SourceError

_SHARD = re.compile(r".*(-shard|reshard-model_part-)\d+\.pt")
_METADATA = {"fsdp_metadata", "shard_metadata"}
_HOW_TO_JOIN = (
    "join the shards with fairscale: FullyShardedDataParallel.consolidate_shard_weights takes each "
    "one's `model` and `fsdp_metadata`, in order; save its result as the `model` of a copy of the "
    "first, and convert that file"
)
_HOW_METASEQ_JOINS = (
    "join the shards with `python -m metaseq.scripts.convert_to_singleton FOLDER`, which needs a "
    "GPU for each, and convert the restored.pt that it writes"
)


def _how_to_join(path: Path) -> str:
    """metaseq also splits each matrix among its shards, which fairscale knows nothing of."""
    return _HOW_METASEQ_JOINS if path.name.startswith("reshard") else _HOW_TO_JOIN


def without_joined_shards(paths: list[Path]) -> list[Path]:
    """metaseq leaves them beside the restored.pt that it makes of them."""
    is_joined = any(path.name == "restored.pt" for path in paths)
    return [path for path in paths if not (is_joined and path.name.startswith("reshard"))]


def refuse_shards(paths: Sequence[Path]) -> None:
    """Several files that are all named as shards are no choice of checkpoints."""
    if len(paths) > 1 and all(_SHARD.fullmatch(path.name) for path in paths):
        raise SourceError(
            f"{paths[0].name} and {len(paths) - 1} more are FSDP shards, which cannot be converted",
            hint=_how_to_join(paths[0]),
        )


def refuse_flattened(path: Path, saved: object) -> None:
    """A joined checkpoint may keep a shard's name and metadata, so its tensors decide."""
    if not isinstance(saved, dict) or not isinstance(weights := saved.get("model"), dict):
        return
    is_marked = _SHARD.fullmatch(path.name) or _METADATA & saved.keys()
    has_matrix = any(len(getattr(each, "shape", ())) > 1 for each in weights.values())
    if any("flat_param" in str(name) for name in weights) or (is_marked and not has_matrix):
        raise SourceError(
            f"{path.name} is an FSDP shard with flattened parameters, which cannot be converted",
            hint=_how_to_join(path),
        )
