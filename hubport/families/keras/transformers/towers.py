"""One of several models in a checkpoint, whose config.json may describe another of them."""

import re
from collections.abc import Mapping
from glob import escape
from pathlib import Path
from typing import Any

from hubport.sdk import Draft
from hubport.sdk.keras import KerasCheckpoint

_HEADS, _WIDTH = "num_attention_heads", "hidden_size"
_FEED_FORWARD = re.compile(r".*/encoder/layer_\._\d+/intermediate/dense/kernel")
_ELECTRA_HEAD_SIZE = 64


def config_of_part(checkpoint: KerasCheckpoint, draft: Draft) -> Path | None:
    """A config file that bears the part's name, as `generator/config.json` does."""
    if not checkpoint.part:
        return None
    name = escape(checkpoint.part.path[-1])
    return draft.companions.find(f"{name}/config.json", f"*{name}*config.json", f"*{name}.json")


def fit_config(checkpoint: KerasCheckpoint, draft: Draft, model_class: str | None) -> None:
    """Overrule the config where the part is of another class or size than it describes."""
    assert checkpoint.part
    settings = draft.settings
    sizes = {k: v for k, v in _sizes(checkpoint).items() if settings.get(k, v) != v}
    changed: dict[str, Any] = {}
    if _WIDTH in sizes or _HEADS in draft.recipe.set:
        changed[_HEADS] = _head_count(draft, sizes.get(_WIDTH, 0), checkpoint.part.name)
        settings.record("assumed", **changed)
    settings.record("shape", **sizes)
    stated = settings.get("architectures")
    if model_class and stated not in ([model_class], [f"TF{model_class}"]):
        settings.record("checkpoint", architectures=[model_class])
    if changed := sizes | changed:
        listed = ", ".join(f"{key}={value}" for key, value in changed.items())
        doubt = f"that the {checkpoint.part.name} is as config.json says, except for {listed}"
        draft.hint("overrides", changed, doubt)


def _sizes(checkpoint: KerasCheckpoint) -> Mapping[str, int]:
    """Of an encoder that is laid out as BERT is."""
    if not (kernels := list(filter(_FEED_FORWARD.fullmatch, checkpoint.weights))):
        return {}
    width, inner = checkpoint.shape(kernels[0], rank=2)
    sizes = {_WIDTH: width, "intermediate_size": inner, "num_hidden_layers": len(kernels)}
    for words in checkpoint.matching("*/word_embeddings/weight"):
        sizes["embedding_size"] = checkpoint.shape(words, rank=2)[1]
    return sizes


def _head_count(draft: Draft, width: int, part: str) -> Any:
    """No tensor shows it. Trainers keep either the size of a head, or 64: often that is one."""
    settings = draft.settings
    if _HEADS in draft.recipe.set:
        return settings[_HEADS]
    scaled = max(1, width * settings.get(_HEADS, 1) // settings[_WIDTH])
    if scaled * _ELECTRA_HEAD_SIZE != width:
        draft.refusals.add(
            f"config.json describes a model of another width, and nothing records the number of "
            f"attention heads in the {part}",
            hint=f"put its config beside it as {part}_config.json, or pass --set {_HEADS}=N: "
            f"{scaled} if its heads are as wide as the other model's",
        )
    return scaled if width % scaled == 0 else 1
