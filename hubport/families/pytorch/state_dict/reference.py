"""The original of a bare state dict: transformers' class, filled from the untouched file."""

from __future__ import annotations

import re
from collections import Counter
from functools import partial
from pathlib import Path
from typing import Any, Iterator, Mapping

import torch
import transformers

from hubport.families.pytorch.transformers.reference import PytorchPretrained
from hubport.reference.workers import devices, disclosures, edits, torch_loading
from hubport.reference.workers.kit import serve

DEEPEST = 4
_WRAPPER = re.compile(r"_orig_mod|_\w+_wrapped_module")


class StateDict(PytorchPretrained):
    @property
    def reference(self) -> str:
        return f"{self.name} of transformers {transformers.__version__} on the file's tensors"

    def _stored(self) -> set[str]:
        return self._names

    def _load(self, model_class: Any, weights: Any) -> Any:
        if overrides := disclosures.hint("overrides"):
            self._stated.update(overrides)
            self.config = model_class.config_class.from_dict(dict(self._stated))
        with torch.device("meta"):
            empty = model_class(self.config)
        saved = {name: tensor for path in self._files for name, tensor in _tensors_in(path)}
        if touched := edits.Edits().stored:
            state = edits.fitted(empty, _holding(touched, saved), partial(_state_of, empty))
        else:
            state = _state_of(empty, saved)
        self._names = set(state)
        _resize(self.config, empty, state)
        model, loading = self._from_pretrained(model_class, None, state_dict=state)
        return self._ready(model, loading["missing_keys"])


def _tensors_in(path: Path) -> Iterator[tuple[str, Any]]:
    if path.suffix == ".safetensors":
        yield from transformers.modeling_utils.load_state_dict(str(path)).items()
    elif path.suffix != ".json":
        yield from _flattened(torch_loading.load_restricted(str(path)), ())


def _flattened(value: Any, keys: tuple[str, ...]) -> Iterator[tuple[str, Any]]:
    """Every tensor by its keys, so that `state_dict` is a prefix like any other."""
    if isinstance(value, torch.Tensor):
        yield ".".join(keys), value
    elif isinstance(value, dict) and len(keys) < DEEPEST:
        for key, item in value.items():
            yield from _flattened(item, (*keys, str(key)))


def _holding(names: set[str], saved: dict[str, Any]) -> dict[str, Any]:
    """The entry of the file, such as `state_dict`, in which its tensors have these `names`."""
    one = min(names)
    prefixes = sorted((key[: -len(one)] for key in saved if f".{key}".endswith(f".{one}")), key=len)
    prefix = next(each for each in prefixes if all(each + name in saved for name in names))
    return {key.removeprefix(prefix): saved[key] for key in saved if key.startswith(prefix)}


def _state_of(model: Any, saved: Mapping[str, Any]) -> dict[str, Any]:
    """The tensors under the prefix that leaves most of the model's own names."""
    base = f"{model.base_model_prefix}."
    own = {name.removeprefix(base): name for name in model.state_dict()}
    paths = {tuple(k for k in name.split(".") if not _WRAPPER.fullmatch(k)): name for name in saved}
    if (part := disclosures.hint("part", ".")) != ".":
        paths = {path: name for path, name in paths.items() if f".{part}." in f".{'.'.join(path)}"}
    votes = Counter(
        path[:cut]
        for path in paths
        for cut in range(len(path))
        if ".".join(path[cut:]).removeprefix(base) in own
    )
    prefix = min(votes, key=lambda each: (-votes[each], len(each)), default=())
    state = {}
    for path in (path for path in paths if path[: len(prefix)] == prefix):
        name = ".".join(path[len(prefix) :])
        state[own.get(name.removeprefix(base), name)] = saved[paths[path]]
    return state


def _resize(config: Any, model: Any, state: dict[str, Any]) -> None:
    """Give the config as many labels and tokens as the weights have."""
    in_base = set(model.base_model.modules())
    for name, module in model.named_modules():
        weight, stored = getattr(module, "weight", None), state.get(f"{name}.weight")
        if weight is None or stored is None or len(stored) == len(weight):
            continue
        if isinstance(module, torch.nn.Embedding):
            if len(weight) == getattr(config, "vocab_size", None):
                config.vocab_size = len(stored)
        elif module not in in_base and len(weight) == config.num_labels:
            config.num_labels, config.problem_type = len(stored), None


if __name__ == "__main__":
    serve(devices.on_device(StateDict))
