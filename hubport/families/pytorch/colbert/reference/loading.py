"""Hands a checkpoint to colbert-ai so that it unpickles nothing, and invents no weight.

Left to itself it runs a config's remote code, follows recorded paths, cannot read a `.dnn`, and
fills whatever is missing at random.
"""

from __future__ import annotations

import argparse
import json
import re
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file

from hubport.reference.workers import mapped
from hubport.reference.workers.edits import by_new_names
from hubport.reference.workers.kit import RefusedError, disclosures
from hubport.reference.workers.torch_loading import load_restricted, plain, save_safetensors

from . import ColbertRequest
from .setup import import_colbert, leaving_weights_on_disk, load_checkpoint
from .trainers import OPTIONS, PLACEHOLDER, Trainer, prepare_text_as, trainer_of

NAMES_SHOWN = 4
_PROJECTION = "linear.weight"
_WORDS = re.compile(r"\.(word|tok)_embeddings\.")
_PUBLIC_BASES = ("xlm-roberta-base", "xlm-roberta-large")
# A config that is wrong in one of these does not load, so that it has no behaviour to keep.
_SIZES = (
    *("vocab_size", "hidden_size", "intermediate_size"),
    *("num_hidden_layers", "embedding_size", "type_vocab_size"),
)
_TOKENIZER_FILES = (
    *("tokenizer.json", "special_tokens_map.json", "added_tokens.json"),
    *("vocab.txt", "vocab.json", "merges.txt", "sentencepiece.bpe.model", "spm.model"),
)
_POINTS_ELSEWHERE = re.compile(r"auto_map|.*name_or_path|.*_files?|_?attn_implementation.*")


@dataclass(frozen=True)
class Loaded:
    checkpoint: Any
    """colbert-ai's `Checkpoint`."""
    trainer: Trainer
    options: dict[str, Any]
    """The options that it runs with, by their keys in artifact.metadata."""
    has_pooler: bool


def load_original(request: ColbertRequest) -> Loaded:
    colbert = import_colbert()
    state, stored = _read_checkpoint(request)
    folder = Path("checkpoint").absolute()
    folder.mkdir()
    stage_tokenizer(folder, request)
    stage_config(folder, request, state)
    stage_weights(folder, state)

    trainer = trainer_of(request["version"], stored, state, folder)
    options = {"dim": len(state[_PROJECTION]), **options_of(stored, trainer, request["overridden"])}
    config = colbert.infra.ColBERTConfig(**{key: options[key] for key in ("dim", *OPTIONS)})
    with leaving_weights_on_disk():
        checkpoint = load_checkpoint(str(folder), config)
    mapped.compute_in(checkpoint, torch.float32)
    prepare_text_as(trainer, checkpoint, has_placeholder=options.get(PLACEHOLDER, False))

    missing = [name for name in checkpoint.model.state_dict() if name not in state]
    used = [name for name in missing if ".pooler." not in name]
    if used:
        raise RefusedError(f"colbert-ai would fill at random: {', '.join(used[:NAMES_SHOWN])}")
    return Loaded(checkpoint, trainer, options, any(".pooler." in name for name in state))


def _read_checkpoint(request: ColbertRequest) -> tuple[dict[str, Any], dict[str, Any]]:
    """Its tensors, and the options of its training run."""
    if request["version"] == 1:
        saved = load_restricted(request["weights"])
        state, arguments = saved["model_state_dict"], plain(saved.get("arguments")) or {}
        stored = vars(arguments) if isinstance(arguments, argparse.Namespace) else arguments
    else:
        state = read_weights(Path(request["weights"]))
        stored = read_json(Path(request["metadata"])) if request["metadata"] else {}
        if isinstance(stored.get("config"), dict):  # as an index stores it
            stored = stored["config"]
    return {_current_name(name): tensor for name, tensor in by_new_names(state).items()}, stored


def options_of(stored: dict[str, Any], trainer: Trainer, overridden: list[str]) -> dict[str, Any]:
    """The checkpoint's own, except for those that the user changes on purpose."""
    read = (key for key in (*OPTIONS, PLACEHOLDER) if key not in trainer.ignores)
    options = {**trainer.fixes, **{key: stored[key] for key in read if stored.get(key) is not None}}
    for key in (key for key in overridden if key in (*OPTIONS, PLACEHOLDER)):
        options[key] = disclosures.hint(key, options.get(key))
    for key in (key for key in OPTIONS if key not in options):
        options[key] = disclosures.hint("defaults")[key]
    # Any other name may be private, and a recording is published.
    base = stored.get("model_name") or stored.get("base_model")
    if options.get(PLACEHOLDER) and base in _PUBLIC_BASES:
        options["model_name"] = base
    return options


def stage_tokenizer(folder: Path, request: ColbertRequest) -> None:
    source = Path(request["tokenizer"] or disclosures.hint("base_model")["tokenizer"])
    for name in _TOKENIZER_FILES:
        if (source / name).is_file():
            shutil.copyfile(source / name, folder / name)
    config = read_json(source / "tokenizer_config.json")
    if not request["tokenizer"] or "do_lower_case" not in config:
        lower_case = disclosures.hint("do_lower_case")
        if lower_case is not None:
            config["do_lower_case"] = lower_case
    _write_settings(folder / "tokenizer_config.json", config)


def stage_config(folder: Path, request: ColbertRequest, state: dict[str, Any]) -> None:
    is_own = bool(request["config"])
    config = read_json(Path(request["config"] or disclosures.hint("base_model")["config"]))
    if "rope_parameters" in config:  # ModernBERT's, as transformers 5 saves them
        for key, kind in (("global", "full_attention"), ("local", "sliding_attention")):
            config[f"{key}_rope_theta"] = config["rope_parameters"][kind]["rope_theta"]
    for key in request["overridden"]:
        is_open = not is_own or config.get(key) is None or key in _SIZES
        if is_open and key not in (*OPTIONS, PLACEHOLDER, "do_lower_case"):
            value = disclosures.hint(key)
            if value is not None:
                config[key] = value
    if not is_own:  # training may have grown the base model's embedding
        table = next(each for name, each in state.items() if _WORDS.search(name))
        config["vocab_size"] = len(table)
    _write_settings(folder / "config.json", config)


def stage_weights(folder: Path, state: dict[str, Any]) -> None:
    save_safetensors(state, folder / "model.safetensors")


def read_json(path: Path) -> dict[str, Any]:
    return dict(json.loads(path.read_bytes())) if path.is_file() else {}


def _write_settings(target: Path, settings: dict[str, Any]) -> None:
    safe = {key: value for key, value in settings.items() if not _POINTS_ELSEWHERE.fullmatch(key)}
    target.write_text(json.dumps(safe), encoding="utf-8")


def read_weights(path: Path) -> dict[str, Any]:
    if path.suffix != ".json":
        return dict(load_file(path) if path.suffix == ".safetensors" else load_restricted(path))
    state = {}
    for shard in set(json.loads(path.read_bytes())["weight_map"].values()):
        state.update(read_weights(path.with_name(shard)))
    return state


def _current_name(name: str) -> str:
    name = re.sub(r"^module\.", "", name)
    return name.replace("LayerNorm.gamma", "LayerNorm.weight").replace("Norm.beta", "Norm.bias")
