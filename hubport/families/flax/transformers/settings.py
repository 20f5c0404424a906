"""Config values that a Flax class ignores and that its PyTorch twin obeys."""

import json
from collections.abc import Mapping

from hubport.sdk import Draft

_ROTARY = {"rope_theta": 10_000, "rope_scaling": None}
# By model type: the values with which the Flax class computes, whatever its config says.
_FIXED: Mapping[str, Mapping[str, object]] = {
    "gemma": _ROTARY,
    "gpt2": {"scale_attn_weights": True, "scale_attn_by_inverse_layer_idx": False},
    "llama": _ROTARY,
    "mistral": _ROTARY,
}


def refuse_ignored_settings(draft: Draft) -> None:
    """Weights trained in Flax need its value, and those ported to it need the config's."""
    settings = draft.settings
    computed_with = dict(_FIXED.get(model_type := settings["model_type"], {}))
    if model_type == "gemma":
        computed_with["hidden_act"] = settings.get("hidden_activation") or "gelu_pytorch_tanh"
    if model_type == "mistral":
        window = settings.get("sliding_window", 4096)
        if window is None:  # Flax then has each token attend to itself alone
            computed_with["sliding_window"] = 1
        elif window < settings.get("max_position_embeddings", window + 1):
            draft.warnings.append(
                f"In a text of over {window:,} tokens, Flax attended to one token more than "
                "PyTorch does with the same sliding_window."
            )
    for key, fixed in computed_with.items():
        if (stated := settings.get(key, fixed)) != fixed:
            draft.refusals.add(
                f"config.json has {key}={json.dumps(stated)}, which PyTorch obeys and Flax ignores",
                hint=f"if it was trained in Flax, --set {key}={json.dumps(fixed)} computes as Flax "
                "did; if it was ported from PyTorch, convert the PyTorch weights",
            )
