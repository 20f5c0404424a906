"""The three parts of a bundle, from the original file or from a converted folder."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self, TypeGuard

from hubport.errors import SourceError
from hubport.formats.safetensors_file import WEIGHTS_NAME, read_safetensors
from hubport.formats.tensor import Tensor
from hubport.sources.bundle.values import describe, restore_tuples
from hubport.tokenization.text import read_json

KWARGS, WEIGHTS = "init_kwargs", "model_state_dict"
EXTRAS_NAME = "bundle.json"
"""What config.json cannot hold: any other key there would be passed to the class."""


@dataclass(frozen=True)
class Bundle:
    init_kwargs: Mapping[str, Any]
    tensors: Mapping[str, Tensor]
    metadata: Mapping[str, Any]

    @classmethod
    def of(cls, saved: Mapping[Any, Any]) -> Self:
        for key in (KWARGS, WEIGHTS):
            if not isinstance(saved[key], dict):
                raise SourceError(f"{key} is {describe(saved[key])}, not a dict")
        for name, value in saved[WEIGHTS].items():
            if not (isinstance(name, str) and isinstance(value, Tensor)):
                raise SourceError(f"{WEIGHTS}[{name!r}] is {describe(value)}, not a named tensor")
        metadata = {str(key): value for key, value in saved.items() if key not in (KWARGS, WEIGHTS)}
        return cls(saved[KWARGS], saved[WEIGHTS], metadata)

    @classmethod
    def in_folder(cls, folder: Path) -> Self:
        """`bundle.json` is optional, so that any repo of `PyTorchModelHubMixin` opens too."""
        extras = read_json(folder / EXTRAS_NAME) if (folder / EXTRAS_NAME).is_file() else {}
        parts = {KWARGS: read_json(folder / "config.json"), "metadata": extras.get("metadata", {})}
        restore_tuples(parts, extras.get("tuples", []))
        return cls(parts[KWARGS], read_safetensors(folder / WEIGHTS_NAME), parts["metadata"])


def is_bundle(saved: object) -> TypeGuard[dict[Any, Any]]:
    return isinstance(saved, dict) and KWARGS in saved and WEIGHTS in saved
