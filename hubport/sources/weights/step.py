"""One saved step of training: its weights, their moving average, and which run it is from."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import accumulate
from pathlib import Path
from typing import Any, Self

from hubport.errors import SourceError, UsageError
from hubport.formats.tensor import Tensor
from hubport.formats.tf_bundle import Bundle, read_bundle
from hubport.formats.tf_objects import OBJECT_GRAPH
from hubport.formats.torch_file import is_torch_file, read_torch_file
from hubport.sources.fairseq import config_sections, is_from_fairseq

_SHADOW = "/ExponentialMovingAverage"
_OF_THE_RUN = {
    "arch": ("model", "_name"),
    "task": ("task", "_name"),
    "source_lang": ("task", "source_lang"),
    "target_lang": ("task", "target_lang"),
    "seed": ("common", "seed"),
    "save_dir": ("checkpoint", "save_dir"),
}
"""Where fairseq records the options that stay as they are when a run is resumed."""


@dataclass(frozen=True, eq=False)
class Step:
    path: Path
    """A fairseq checkpoint, or the prefix of TensorFlow's."""
    files: Sequence[Path]
    tensors: Mapping[str, Tensor]
    moving_average: Mapping[str, Tensor]
    """By the name of the weight that it follows."""
    updates: int | None
    epoch: int | None = None
    run: Mapping[str, object] = field(default_factory=dict)
    """The recorded options that all steps of a run share."""
    shadows: Sequence[str] = ()
    """The names under which the moving average stands among `tensors`."""

    @classmethod
    def read(cls, path: Path) -> Self:
        if path.suffix == ".index":
            if OBJECT_GRAPH not in (bundle := read_bundle(path.with_suffix(""))).strings:
                return cls.of_tf1(bundle)
        elif path.suffix == ".pt" or is_torch_file(path):
            saved = read_torch_file(path)
            if is_from_fairseq(saved):
                return cls.of_fairseq(path, saved)
        raise UsageError(
            f"--average does not apply to {path.name}; leave it out",
            hint="it takes a folder that holds only the steps of one fairseq or TF1 run",
        )

    @classmethod
    def of_fairseq(cls, path: Path, saved: Mapping[str, Any]) -> Self:
        extra, sections = _dict(saved.get("extra_state")), config_sections(saved)
        weights = _tensors(saved["model"])
        # With --fp16, `ema` is rounded from the copy that --ema-fp32 keeps.
        ema = _tensors(extra.get("ema")) | _tensors(extra.get("ema_fp32_params"))
        history = saved.get("optimizer_history")
        latest = _dict(history[-1] if isinstance(history, list) and history else None)
        # Old checkpoints have one Namespace, which is read as the model's section.
        options = {
            option: sections.get(section, sections.get("model", {})).get(key)
            for option, (section, key) in _OF_THE_RUN.items()
        }
        return cls(
            path,
            [path],
            weights,
            {name: average for name, average in ema.items() if name in weights},
            _count(latest.get("num_updates")),
            _count(_dict(extra.get("train_iterator")).get("epoch")),
            {option: value for option, value in options.items() if value is not None},
        )

    @classmethod
    def of_tf1(cls, bundle: Bundle) -> Self:
        tensors = bundle.tensors
        shadows = {
            weight: name
            for name in tensors
            if name.endswith(_SHADOW) and (weight := _shadowed_by(name, tensors))
        }
        ema = {weight: tensors[name] for weight, name in shadows.items()}
        updates = _global_step(bundle)
        return cls(bundle.prefix, bundle.files, tensors, ema, updates, shadows=[*shadows.values()])

    def with_moving_average(self) -> dict[str, Tensor]:
        """The tensors, of which each that has a moving average is replaced by it."""
        shadows = set(self.shadows)
        tensors = {name: tensor for name, tensor in self.tensors.items() if name not in shadows}
        for name, average in self.moving_average.items():
            if (shape := average.shape) != tensors.get(name, average).shape:
                raise SourceError(
                    f"{name} has shape {tensors[name].shape}, but its moving average has {shape}",
                    hint="leave --weights ema out",
                )
        return tensors | dict(self.moving_average)

    def __str__(self) -> str:
        return self.path.name + ("" if self.updates is None else f" (update {self.updates})")


def _shadowed_by(shadow: str, variables: Mapping[str, Tensor]) -> str | None:
    """A shadow has its variable's name, behind any scopes that `apply` was called in.

    An export may hold the shadows alone. A scalar without a variable follows a loss.
    """
    plain = shadow.removesuffix(_SHADOW)
    endings = accumulate(reversed(plain.split("/")), lambda ending, level: f"{level}/{ending}")
    alone = plain if variables[shadow].shape else None
    return max((name for name in endings if name in variables), key=len, default=alone)


def _global_step(bundle: Bundle) -> int | None:
    """The variable, or else the number that a `Saver` put after the prefix."""
    for name, tensor in bundle.tensors.items():
        if name.rpartition("/")[2] == "global_step" and not tensor.shape and not tensor.is_float:
            return int(tensor.read())
    numbered = re.search(r"-(\d+)$", bundle.prefix.name)
    return int(numbered[1]) if numbered else None


def _dict(value: object) -> dict[Any, Any]:
    return value if isinstance(value, dict) else {}


def _tensors(state: object) -> dict[str, Tensor]:
    return {k: v for k, v in _dict(state).items() if isinstance(k, str) and isinstance(v, Tensor)}


def _count(value: object) -> int | None:
    return value if isinstance(value, int) else None
