"""The three parts of a bundle, from the original file or a converted folder, and as JSON."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime
from itertools import count
from pathlib import Path
from typing import Any, Self, TypeGuard

from hubport.errors import Refusals, SourceError
from hubport.formats.safetensors_file import WEIGHTS_NAME, read_safetensors
from hubport.formats.tensor import Tensor
from hubport.formats.torch_file import StandIn
from hubport.tokenization.text import read_json

KWARGS, WEIGHTS = "init_kwargs", "model_state_dict"
EXTRAS_NAME = "bundle.json"
"""What config.json cannot hold: any other key there would be passed to the class."""
MAX_NESTING = 32
MAX_VALUES = 1_000_000
Place = tuple[str | int, ...]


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


class Encoder:
    """Makes JSON values, notes where tuples stood, and refuses by key what JSON cannot hold."""

    def __init__(self, refusals: Refusals) -> None:
        self.tuples: list[Place] = []
        """Inner ones first."""
        self._refusals = refusals
        self._count = 0

    def encode(self, value: Any, place: Place) -> Any:
        self._count += 1
        if len(place) > MAX_NESTING or self._count > MAX_VALUES:
            raise SourceError(f"{_spelled(place[:2])} is nested too deeply, or too large, for JSON")
        match value:
            case None | bool() | int() | str():
                return value
            case float() if math.isfinite(value):
                return value
            case StandIn(name="torch.Size", args=(tuple(sizes),)):
                return self.encode(sizes, place)
            case list() | tuple():
                items = [self.encode(item, (*place, index)) for index, item in enumerate(value)]
                if isinstance(value, tuple):
                    self.tuples.append(place)
                return items
            case dict():
                for key in (key for key in value if not isinstance(key, str)):
                    self._refuse(place, f"has the key {key!r}")
                return {str(k): self.encode(item, (*place, str(k))) for k, item in value.items()}
        self._refuse(place, f"is {value if isinstance(value, float) else describe(value)}")
        return None

    def _refuse(self, place: Place, fault: str) -> None:
        self._refusals.add(f"{_spelled(place)} {fault}, which JSON cannot hold")


def restore_tuples(document: dict[str, Any], places: Iterable[Sequence[Any]]) -> None:
    try:
        for *path, last in places:
            parent = document
            for step in path:
                parent = parent[step]
            parent[last] = tuple(parent[last])
    except (LookupError, TypeError, ValueError):
        raise SourceError("bundle.json does not fit config.json") from None


def readable(value: Any, visits: Iterator[int] | None = None, depth: int = 0) -> Any:
    """Metadata is for people, so a Namespace may become a dict and a date its ISO text."""
    visits = visits or count()
    if depth > MAX_NESTING or next(visits) > MAX_VALUES:
        raise SourceError("the metadata is nested too deeply, or too large")
    match value:
        case dict():
            return {key: readable(item, visits, depth + 1) for key, item in value.items()}
        case list() | tuple():
            return type(value)(readable(item, visits, depth + 1) for item in value)
        case StandIn(name="argparse.Namespace", state=dict(attributes)):
            return readable(attributes, visits, depth + 1)
        case StandIn(name="datetime.datetime" | "datetime.date" as name, args=(bytes(packed),)):
            kind: Any = datetime if name == "datetime.datetime" else date
            with suppress(TypeError, ValueError):
                return kind(packed).isoformat()
    return value


def describe(value: object) -> str:
    return value.name if isinstance(value, StandIn) else type(value).__name__


def _spelled(place: Place) -> str:
    return "".join([str(place[0]), *(f"[{step!r}]" for step in place[1:])])
