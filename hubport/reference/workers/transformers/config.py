"""What a transformers folder says of its model, and of how that generates."""

from __future__ import annotations

import json
import re
from pathlib import Path
from typing import Any, Dict, Mapping

from .. import disclosures, private
from ..wire import File

Settings = Dict[str, Any]

_BOOKKEEPING = re.compile(r"_.*|.*name_or_path|.*_file|(torch_)?dtype|transformers_version")
_HAS_PATH = re.compile(r'"(~|\.\.?)?/|"[A-Za-z]:\\')
_LABELS = ("id2label", "label2id")
_TOKEN_IDS = ("pad_token_id", "bos_token_id", "eos_token_id", "decoder_start_token_id")
# Version 5 renames these or works them out, and the outputs show whether it did so rightly.
_DERIVED = ("rope_theta", "rope_scaling", "head_dim", "text_config_dict", "vision_config_dict")
# Their classes have an output layer of their own, or none, whatever `tie_word_embeddings` says.
_TIED_BY_WEIGHTS = ("gptj", "mistral", "mt5", "t5", "xglm")

# These choose how fast `generate` is, or act only with `return_dict_in_generate`.
_NO_BEARING = re.compile(r"_.*|transformers_version|use_cache|output_.*")
_FOR_SAMPLING = (
    "temperature",
    "top_k",
    "top_p",
    "min_p",
    "typical_p",
    "epsilon_cutoff",
    "eta_cutoff",
)
_FOR_BEAMS = ("early_stopping", "length_penalty")


def part_of(config: Any, *names: str) -> Any:
    """The first of these parts that a composite config has, or else the config itself."""
    return next((getattr(config, name) for name in names if hasattr(config, name)), config)


def stated_config(transformers: Any, config: Any, stated: Mapping[str, Any], name: str) -> Settings:
    """The loaded `config` of the class `name`, under the keys that its file has `stated`."""
    generation_keys = _generation_defaults(transformers).keys() - set(_TOKEN_IDS)

    def values(loaded: Mapping[str, Any], keys: Mapping[str, Any]) -> Settings:
        ignored = {*generation_keys, *_DERIVED, "architectures"}
        if loaded.get("model_type") in _TIED_BY_WEIGHTS:
            ignored.add("tie_word_embeddings")
        kept = {}
        for key in (key for key in keys if key in loaded and key not in ignored):
            value = loaded[key]
            if isinstance(value, dict) and "model_type" in value and isinstance(keys[key], dict):
                # A part's type is its class's to say, and version 5 has named some that had none.
                kept[key] = values(value, {k: v for k, v in keys[key].items() if k != "model_type"})
            elif key in _LABELS or _is_public(key, value):
                kept[key] = value
        return kept

    loaded = json.loads(json.dumps(config.to_dict(), default=str))
    implied = ["problem_type", *(key for key in _TOKEN_IDS if loaded.get(key) is not None)]
    if name.endswith(("Classification", "Segmentation")):
        implied.append("id2label")
    settings = values(loaded, {**dict.fromkeys(implied), **stated})
    # A pipeline builds the class that is named here.
    if len(classes := stated.get("architectures") or ()) == 1 and classes != [f"TF{name}"]:
        settings["architectures"] = [name]
    if labels := disclosures.hint("id2label"):
        settings["id2label"] = labels
        settings["label2id"] = {label: int(index) for index, label in labels.items()}
    return settings


def stated_generation(
    transformers: Any, config: Any, stated: Mapping[str, Any], path: File | None
) -> Settings:
    """How the original generates, from the file at `path` and from its `config`, as `stated`."""
    defaults = _generation_defaults(transformers)

    def unusual(settings: Mapping[str, Any]) -> Settings:
        return {k: v for k, v in settings.items() if k in defaults and v not in (None, defaults[k])}

    decoder = stated.get("decoder") or stated.get("text_config") or {}
    implied = transformers.GenerationConfig.from_model_config(config).to_dict()
    legacy = {**unusual(decoder), **unusual(implied), **unusual(stated)}
    if path is None:
        explicit = {k: v for k, v in stated.items() if k in defaults and v is not None}
        settings = {**legacy, **explicit}
    elif (own := json.loads(Path(path).read_bytes())).get("_from_model_config"):
        # Such a file was made from config.json, and version 4 goes back to that for the search.
        searching = {key: value for key, value in legacy.items() if not key.endswith("_token_id")}
        settings = {**legacy, **{k: v for k, v in own.items() if k in defaults}, **searching}
    else:
        settings = own
    if config.model_type == "xlnet" and settings.get("max_length") is None:
        settings["max_length"] = defaults["max_length"]  # version 5 has no default that works
    settings.update({k: v for k in defaults if (v := disclosures.hint(k)) is not None})
    return {k: v for k, v in settings.items() if not _NO_BEARING.fullmatch(k) and _is_public(k, v)}


def in_effect(transformers: Any, settings: Settings) -> Settings:
    """What a folder must say: `settings` without those that do nothing, and None for all others."""
    unset = (key for key in _generation_defaults(transformers) if not _NO_BEARING.fullmatch(key))
    idle = [
        *(() if settings.get("do_sample") else _FOR_SAMPLING),
        *(() if (settings.get("num_beams") or 1) > 1 else _FOR_BEAMS),
    ]
    every = {**dict.fromkeys(unset), **settings}
    return {key: value for key, value in every.items() if key not in idle or value is None}


def _generation_defaults(transformers: Any) -> Settings:
    """Version 5 leaves every setting at None, and has the defaults apart."""
    generation = transformers.GenerationConfig
    return {**generation().to_dict(), **private.generation_defaults(generation)}


def _is_public(key: str, value: Any) -> bool:
    """The evidence is published, so it holds no paths. Nor can NaN be compared."""
    if isinstance(value, dict) and not all(_is_public(str(k), v) for k, v in value.items()):
        return False
    return not (
        _BOOKKEEPING.fullmatch(key) or _HAS_PATH.search(json.dumps(value)) or value != value
    )
