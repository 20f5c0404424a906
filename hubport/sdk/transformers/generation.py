"""A generation_config.json with which transformers 5 generates as the source did.

Version 4 also took generation settings from config.json: from its decoder's part, from the defaults
of its class, and over a generation_config.json that was made from it. Version 5 reads only the keys
at the top of config.json, and those only where there is no generation_config.json.
"""

import copy
import json
from collections.abc import Mapping
from typing import Any

from hubport import private
from hubport.conversion.draft import Draft, json_bytes
from hubport.errors import SourceError
from hubport.sdk.transformers.files import GENERATION_CONFIG, host_transformers

Generation = dict[str, Any]

_DERIVED = "_from_model_config"
# transformers 5 refuses to save a model that has one of these and not the switch that it needs.
_NEEDS = {
    "do_sample=True": (
        *("temperature", "top_k", "top_p", "top_h", "min_p", "typical_p"),
        *("epsilon_cutoff", "eta_cutoff"),
    ),
    "num_beams": ("early_stopping", "length_penalty"),
}
_EXTRA_OUTPUTS = ("output_attentions", "output_hidden_states", "output_scores", "output_logits")
_REMOTE_SEARCHES = {"penalty_alpha": 0, "num_beam_groups": 1}


def keep_generation(draft: Draft, needed: Mapping[str, Any] = {}) -> Generation:
    """Write the file if version 5 would read otherwise. See `Quirks.generation` for `needed`."""
    with host_transformers() as transformers:
        generation = transformers.GenerationConfig
        defaults = generation().to_dict() | private.generation_defaults(generation)
        del defaults["transformers_version"], defaults[_DERIVED]
        config = transformers.AutoConfig.for_model(**copy.deepcopy(dict(draft.settings)))
        decoder = config.get_text_config(decoder=True).to_dict()

    _deepen_cache(draft, config)
    stated = {key: value for key, value in draft.settings.items() if value is not None}
    nested = stated.get("decoder") or stated.get("text_config") or {}
    legacy: Generation = {}
    for source in (decoder | nested | dict(needed), config.to_dict() | dict(needed), stated):
        legacy |= {k: v for k, v in source.items() if v not in (None, defaults.get(k, v))}

    if GENERATION_CONFIG in draft.files:
        as_read = json.loads(draft.files[GENERATION_CONFIG])
        searching = {key: value for key, value in legacy.items() if not key.endswith("_token_id")}
        settings = legacy | as_read | searching if as_read.get(_DERIVED) else dict(as_read)
    else:
        as_read = {key: value for key, value in stated.items() if key in defaults}
        settings = legacy | as_read
    settings |= {key: value for key, value in needed.items() if value is not None}
    # Version 5 caps its default length at the number of positions, which XLNet gives as -1.
    if draft.settings["model_type"] == "xlnet" and settings.get("max_length") is None:
        settings["max_length"] = defaults["max_length"]
    draft.settings.known.update(defaults)
    for key in draft.recipe.set.keys() & defaults.keys():
        settings[key] = value = draft.recipe.set[key]
        draft.hint(key, value, f"generating with {key} = {value!r}, which the user set")
    _leave_out_idle(draft, settings, defaults)
    _check(draft, settings)
    if settings != as_read:
        draft.files[GENERATION_CONFIG] = json_bytes(settings)
    return settings


def _deepen_cache(draft: Draft, config: Any) -> None:
    """Without `decoder_layers`, version 5 makes T5's cache as deep as its encoder, and fails."""
    depth = getattr(config, "num_decoder_layers", None) or 0
    if depth > getattr(config, "num_layers", depth):
        draft.settings.record("architecture", decoder_layers=depth)


def _leave_out_idle(draft: Draft, settings: Generation, defaults: Generation) -> None:
    def take(*keys: str) -> Generation:
        unusual = [key for key in keys if settings.get(key) not in (None, defaults[key])]
        return {key: settings.pop(key) for key in unusual}

    if not settings.get("return_dict_in_generate"):
        take(*filter(settings.get, _EXTRA_OUTPUTS))
    is_on = {
        "do_sample=True": settings.get("do_sample"),
        "num_beams": settings.get("num_beams") not in (None, 1),
    }
    for switch, keys in _NEEDS.items():
        if not is_on[switch] and (idle := take(*keys)):
            arguments = ", ".join(f"{key}={value!r}" for key, value in idle.items())
            draft.warnings.append(
                f"{GENERATION_CONFIG} leaves out {arguments}, which the source states and does not "
                f"use, since transformers 5 cannot save such a model. When you call generate with "
                f"{switch}, pass that too."
            )


def _check(draft: Draft, settings: Generation) -> None:
    with host_transformers() as transformers:
        try:
            transformers.GenerationConfig.from_dict(dict(settings))
        except (TypeError, ValueError) as error:
            raise SourceError(
                f"transformers rejects the generation settings: {' '.join(str(error).split())}",
                hint="give a value that it takes with --set KEY=VALUE",
            ) from error
    for key, off in _REMOTE_SEARCHES.items():
        if settings.get(key) not in (None, off):
            draft.warnings.append(
                f"With {key}={settings[key]}, as in the source, generate needs code that "
                f"transformers 5 fetches from the Hub. Pass {key}={off} to search without it."
            )
