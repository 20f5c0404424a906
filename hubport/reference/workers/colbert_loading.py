"""Hands a checkpoint to colbert-ai so that it unpickles nothing, and invents no weight.

Left to itself it runs a config's remote code, follows recorded paths, cannot read a `.dnn`, and
fills whatever is missing at random.
"""

from __future__ import annotations

import argparse
import json
import re
import shutil
from collections import Counter
from pathlib import Path
from typing import Any

from safetensors.torch import load_file, save_file

from .colbert_setup import import_colbert, load_checkpoint
from .serve import RefusedError, Request
from .torch_loading import load_restricted, plain

NAMES_SHOWN = 4
_PROJECTION = "linear.weight"
_V1_DEFAULTS = {"query_maxlen": 32, "doc_maxlen": 180, "mask_punctuation": False}
_TOKENIZER_FILES = (
    *("tokenizer.json", "special_tokens_map.json", "added_tokens.json"),
    *("vocab.txt", "vocab.json", "merges.txt", "sentencepiece.bpe.model", "spm.model"),
)
_POINTS_ELSEWHERE = re.compile(r"auto_map|.*name_or_path|.*_files?|_?attn_implementation.*")


def load_original(request: Request) -> Any:
    config_class = import_colbert().infra.ColBERTConfig
    config = config_class()
    if request["version"] == 1:
        saved = load_restricted(request["weights"])
        state, arguments = saved["model_state_dict"], plain(saved.get("arguments")) or {}
        stored = vars(arguments) if isinstance(arguments, argparse.Namespace) else arguments
        config.configure(**_V1_DEFAULTS)
        config.configure(**_options_among(stored, config))
    else:
        state = _read_weights(Path(request["weights"]))
        if request["metadata"]:
            config, _ = config_class.from_path(request["metadata"])
    state = {_current_name(name): tensor for name, tensor in state.items()}
    config.configure(**_options_among(request["overrides"], config))
    config.configure(model_name=None, dim=len(state[_PROJECTION]))

    folder = Path("checkpoint").absolute()
    _stage(folder, request, state)
    checkpoint = load_checkpoint(str(folder), config)
    used = (name for name in checkpoint.model.state_dict() if ".pooler." not in name)
    missing = [name for name in used if name not in state]
    if missing:
        raise RefusedError(f"colbert-ai would fill at random: {', '.join(missing[:NAMES_SHOWN])}")
    return checkpoint


def _options_among(values: dict[str, Any], config: Any) -> dict[str, Any]:
    fields = config.__dataclass_fields__
    return {key: value for key, value in values.items() if key in fields and value is not None}


def _stage(folder: Path, request: Request, state: dict[str, Any]) -> None:
    """A v2 folder that holds data only."""
    folder.mkdir()
    tokenizer, overrides = Path(request["tokenizer"]), request["overrides"]
    for name in _TOKENIZER_FILES:
        if (tokenizer / name).is_file():
            shutil.copyfile(tokenizer / name, folder / name)
    casing = {key: value for key, value in overrides.items() if key == "do_lower_case"}
    _copy_settings(tokenizer / "tokenizer_config.json", folder / "tokenizer_config.json", casing)
    _copy_settings(Path(request["config"]), folder / "config.json", overrides)
    # safetensors takes no two tensors of one storage, and copying all of them takes seconds.
    users = Counter(map(_storage_of, state.values()))
    weights = {
        name: tensor.contiguous()
        if users[_storage_of(tensor)] == 1
        else tensor.contiguous().clone()
        for name, tensor in state.items()
    }
    save_file(weights, str(folder / "model.safetensors"), {"format": "pt"})


def _storage_of(tensor: Any) -> int:
    return int(tensor.data_ptr() - tensor.storage_offset() * tensor.element_size())


def _copy_settings(source: Path, target: Path, overrides: dict[str, Any]) -> None:
    settings = {**(json.loads(source.read_bytes()) if source.is_file() else {}), **overrides}
    safe = {key: value for key, value in settings.items() if not _POINTS_ELSEWHERE.fullmatch(key)}
    target.write_text(json.dumps(safe), encoding="utf-8")


def _read_weights(path: Path) -> dict[str, Any]:
    if path.suffix != ".json":
        return dict(
            load_file(path) if path.suffix == ".safetensors" else load_restricted(str(path))
        )
    state = {}
    for shard in set(json.loads(path.read_bytes())["weight_map"].values()):
        state.update(_read_weights(path.with_name(shard)))
    return state


def _current_name(name: str) -> str:
    name = re.sub(r"^module\.", "", name)
    return name.replace("LayerNorm.gamma", "LayerNorm.weight").replace("Norm.beta", "Norm.bias")
