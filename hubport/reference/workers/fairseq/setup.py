"""Importing fairseq on today's Python, and having it build the model of a checkpoint."""

from __future__ import annotations

import argparse
import dataclasses
import sys
import typing
from importlib import import_module
from pathlib import Path
from typing import Any, Callable, Mapping
from unittest import mock

import torch

from .. import disclosures, edits, mapped, spill, torch_loading
from ..serve import RefusedError
from ..torch_loading import plain, restricting_torch_load
from ..wire import FairseqRequest, File
from .strings import evaluate_only_literals, without_lookups
from .text import recorded_flags
from .user_dir import build_as_in_training, import_user_dir
from .weights import load_chosen

_FAST_PATH = tuple(
    f".{layer}_{parameter}"
    for layer in ("in_proj", "out_proj", "fc1", "fc2")
    for parameter in ("weight", "bias")
)


def import_fairseq(user_dir: File | None = None) -> Any:
    sys.modules.setdefault("typing.io", typing)  # hydra imports it, and Python 3.13 has none
    with _hashable_dataclasses():
        import fairseq.checkpoint_utils
        import fairseq.data.encoders

        if user_dir:
            import_user_dir(user_dir)
    evaluate_only_literals()
    return fairseq


def import_example(project: str, model: str, user_dir: File | None = None) -> None:
    """Register a model from fairseq's examples, unless the user's plug-in brings its own."""
    if model not in import_fairseq(user_dir).models.MODEL_REGISTRY:
        with _hashable_dataclasses():
            import_module(f"fairseq.examples.{project}.models.{model}")
        evaluate_only_literals()


def _hashable_dataclasses() -> Any:
    """Python 3.11 rejects fairseq's dataclass defaults unless their classes are hashable."""
    real = dataclasses.dataclass

    def hashable(cls: Any = None, **options: Any) -> Any:
        if cls is None:
            return lambda later: hashable(later, **options)
        made: Any = real(cls, **options)
        if made.__hash__ is None:
            made.__hash__ = object.__hash__
        return made

    chosen = real if sys.version_info < (3, 11) else hashable
    return mock.patch.object(dataclasses, "dataclass", chosen)


def load_state(request: FairseqRequest) -> dict[str, Any]:
    """Have fairseq upgrade the checkpoint as it always does, after a restricted read."""
    checkpoint_utils = import_fairseq(request.get("user_dir")).checkpoint_utils
    path = request["checkpoint"]
    saved = load_chosen(request)
    configs = {key: plain(saved[key]) for key in ("args", "cfg") if key in saved}
    flags = recorded_flags(configs.get("args"), configs.get("cfg"))  # before fairseq adds defaults
    state = without_lookups(configs)
    # Training progress has no bearing on the outputs, and stripped checkpoints lack it.
    state["optimizer_history"] = [{"optimizer_name": "", "lr_scheduler_state": {}}]
    state["extra_state"] = {}
    state["model"] = saved["model"]
    model: Any = (state.get("cfg") or {}).get("model")
    if isinstance(pretrained := getattr(model, "w2v_args", None), dict):
        model.w2v_args = argparse.Namespace(**pretrained)  # the upgrade reads it by attribute
    # `args` stay a Namespace: hydra would reject old values of options that no model reads.
    keeping_args = mock.patch.object(
        checkpoint_utils, "convert_namespace_to_omegaconf", return_value=None
    )
    with keeping_args, mock.patch.object(torch, "load", return_value=state):
        upgraded = checkpoint_utils.load_checkpoint_to_cpu(path, {"user_dir": None})
    return {**upgraded, "text_flags": flags}


def model_config(state: dict[str, Any], hints: dict[str, str]) -> argparse.Namespace:
    """`hints` names, for each option that a checkpoint may lack, the hint that stands in for it."""
    options = _options(state, "model")
    for option, key in hints.items():
        if options.get(option) is None:
            options[option] = disclosures.hint(key)
    options.setdefault("task", task_options(state)["task"])
    # The paths are where training read its first embeddings from.
    options.update(load_checkpoint_heads=True, encoder_embed_path=None, decoder_embed_path=None)
    config = argparse.Namespace(**options)
    is_defined = architecture_of(config) in import_fairseq().models.ARCH_MODEL_REGISTRY
    if not is_defined and (stock := disclosures.hint("stock_architecture")):
        config._name = config.arch = stock
    return config


def head_config(
    state: dict[str, Any], model: Any, head: str, labels: File | None
) -> dict[str, Any]:
    """What a classification head is for, and the names in its `labels` dictionary if it has one."""
    heads = model.classification_heads
    options = {**_options(state, "criterion"), **task_options(state)}
    count = heads[head].out_proj.out_features
    is_only_head = set(map(_head_of, state["model"])) <= {None, head}
    was_trained = is_only_head or options.get("classification_head_name") == head
    is_regression = count == 1 or (was_trained and options.get("regression_target"))
    config = {
        "problem_type": "regression" if is_regression else "single_label_classification",
        "classifier_dropout": heads[head].dropout.p,
    }
    if labels:
        dictionary = import_fairseq().data.Dictionary.load(labels)
        names = dictionary.symbols[dictionary.nspecial :][:count]
        config["id2label"] = {str(index): name for index, name in enumerate(names)}
        config["label2id"] = {name: index for index, name in enumerate(names)}
    return config


def task_options(state: dict[str, Any]) -> dict[str, Any]:
    options = _options(state, "task")
    name = None if state.get("args") else options.get("_name")
    return {**options, "task": name or options.get("task")}


def _options(state: dict[str, Any], section: str) -> dict[str, Any]:
    options = state.get("args") or state["cfg"].get(section) or argparse.Namespace()
    if isinstance(options, argparse.Namespace):
        return dict(vars(options))
    from omegaconf import OmegaConf

    return dict(OmegaConf.to_container(options, resolve=True))


def architecture_of(config: Any) -> str:
    return str(getattr(config, "_name", None) or config.arch)


def undefined(architecture: str, other_way: str = "") -> ValueError:
    return ValueError(
        f"this fairseq does not define the architecture {architecture}; "
        f"--user-dir names the plug-in that registers it, "
        f"and --as FAMILY builds that family's own in its place{other_way}"
    )


def loaded_model(task: Any, config: Any, weights: dict[str, Any], optional: str = "") -> Any:
    return load_into(build_model(task, config), weights, optional)


def load_into(model: Any, weights: dict[str, Any], optional: str = "") -> Any:
    """Only tensors with `optional` in their name may be missing or unused, if that is given."""
    weights = {n: tensor for n, tensor in unedited(model, weights).items() if not _is_copy(n)}
    weights = mapped.shared(model, weights, as_stored=bool(spill.current))
    if any(getattr(module, "can_use_fastpath", None) is False for module in model.modules()):
        disclosures.patch("the encoder's fused fast path is off, as it is in training")
    return filled(model, weights, lambda name: bool(optional) and optional in name)


def unedited(model: Any, weights: dict[str, Any]) -> dict[str, Any]:
    """The stored `weights`, with only those of the converter's edits that `model` needs to load."""
    versions: dict[str, Any] = {}

    def upgraded(stored: Mapping[str, Any]) -> dict[str, Any]:
        # A stack that finds no version of its own removes its last norm, for good.
        versions.update({name: v for name, v in stored.items() if name.endswith(".version")})
        state = {**versions, **stored}
        try:
            getattr(model, "upgrade_state_dict", dict)(state)  # a fork's model may have none
        except KeyError:  # as for a head with other layers than fairseq's own
            return {**versions, **stored}
        # RoBERTa gives each head that the state lacks the weights that the model was built with.
        built = {each.data_ptr() for each in model.parameters()}
        return {name: each for name, each in state.items() if each.data_ptr() not in built}

    return edits.fitted(model, weights, upgraded)


def filled(model: Any, weights: dict[str, Any], may_lack: Callable[[str], Any]) -> Any:
    """Load the `weights`, all of which must have a place, and ready `model` for inference."""
    loaded = model.load_state_dict(weights, strict=False)
    missing = [name for name in loaded.missing_keys if not may_lack(name)]
    unused = [name for name in loaded.unexpected_keys if not (may_lack(name) or _is_foreign(name))]
    if missing or unused:
        raise ValueError(f"fairseq misses {missing} and has no use for {unused}")
    return mapped.compute_in(model, torch.float32).eval().requires_grad_(False)


def _is_foreign(name: str) -> bool:
    """Whether a tensor for which the model has no place is of a head that the user left out."""
    return name.partition(".")[0] in disclosures.hint("other_heads", ())


def with_head(weights: dict[str, Any], head: str | None) -> dict[str, Any]:
    """Without the other classification heads: a fork's may be of a form that fairseq trips over."""
    renamed = edits.Edits().names
    heads = {name: {_head_of(name), _head_of(renamed.get(name, name))} for name in weights}
    return {name: each for name, each in weights.items() if heads[name] & {None, head}}


def _head_of(name: str) -> str | None:
    return name.split(".")[1] if name.startswith("classification_heads.") else None


def build_model(task: Any, config: Any) -> Any:
    """Build the model without drawing random weights, which the checkpoint's replace anyway."""
    if (architecture := architecture_of(config)) not in import_fairseq().models.ARCH_MODEL_REGISTRY:
        raise undefined(architecture)
    remove_fast_path()
    # Some options name another checkpoint to start from.
    with mapped.without_random_weights(), restricting_torch_load():
        return build_as_in_training(task, config)


def remove_fast_path() -> None:
    """0.12's fused encoder layer mixes up the axes of hidden states, and doubles the weights.

    What remains is the path that training took.
    """
    layer = getattr(import_fairseq().modules.transformer_layer, "TransformerEncoderLayerBase", None)
    if layer is None or "_load_from_state_dict" not in vars(layer):
        return
    build = layer.__init__

    def build_without(self: Any, *args: Any, **kwargs: Any) -> None:
        with mock.patch.object(torch, "zeros", torch.empty):  # only its copies start as zeros
            build(self, *args, **kwargs)
        for name in _FAST_PATH:
            delattr(self, name[1:])
        self.can_use_fastpath = False

    layer.__init__ = build_without
    del layer._load_from_state_dict


def _is_copy(name: str) -> bool:
    """Old files have an `in_proj_weight` too, but inside the attention."""
    return name.endswith(_FAST_PATH) and name.split(".")[-2].isdigit()


def settle_sinusoids(model: Any, dtype: str = "float32") -> None:
    """For a converted model that stores its sinusoids, and so cannot follow torch's own.

    torch's `exp`, `sin` and `cos` round their last bit differently from one platform to the next.
    A thousand positions later the bit of `exp` has grown to 6e-5, and that of a sine can tip its
    rounding to half precision. Here all three are rounded correctly.
    """

    def rounded_correctly(function: Any) -> Any:
        return lambda values: function(values.double()).float()

    exact = {name: rounded_correctly(getattr(torch, name)) for name in ("exp", "sin", "cos")}
    with mock.patch.multiple(torch, **exact):
        for module in model.modules():
            if type(module).__name__ == "SinusoidalPositionalEmbedding":
                disclosures.patch("the sinusoids of the positions are computed in float64")
                table = module.get_embedding(*module.weights.shape, module.padding_idx)
                module.weights = table.to(getattr(torch, dtype)).float()


def round_weights(model: Any, dtype: str, stores_positions: bool) -> None:
    torch_loading.round_weights(model, dtype)
    if stores_positions:
        settle_sinusoids(model, dtype)


def names_in(option: Any) -> list[str]:
    """fairseq keeps a list as one, or as the flag's text."""
    return option.split(",") if isinstance(option, str) else list(option)


def language(options: dict[str, Any], key: str, default: str | None = None) -> str | None:
    """The checkpoint's `source_lang` or `target_lang`, unless the user chose another."""
    chosen: str | None = disclosures.hint(key, options.get(key) or default)
    return chosen and checked_language(chosen)


def checked_language(name: str) -> str:
    """A language becomes part of a file's name."""
    if name in ("", "..") or Path(name).name != name:
        raise RefusedError(f"the language {name!r} is a path, where a name belongs")
    return name
