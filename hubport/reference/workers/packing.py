"""Dataclasses as JSON and named arrays, so that a recording needs no pickle."""

from __future__ import annotations

from dataclasses import fields, is_dataclass
from typing import Any, Mapping, TypeVar

import numpy as np

Class = TypeVar("Class", bound=type)

_ARRAY, _CLASS = "$array", "$class"
_CLASSES: dict[str, type] = {}


def packable(cls: Class) -> Class:
    """Let a dataclass stand in a recording. Repos store its name and fields, so both must stay."""
    _CLASSES[cls.__name__] = cls
    return cls


def pack(value: Any, arrays: dict[str, Any]) -> Any:
    """Return `value` as JSON. Its arrays are added to `arrays`, and its tuples become lists."""
    if isinstance(value, np.ndarray):
        name = f"packed/{len(arrays)}"
        arrays[name] = value
        return {_ARRAY: name}
    if is_dataclass(value):
        parts = {each.name: getattr(value, each.name) for each in fields(value)}
        return {_CLASS: type(value).__name__, **pack(parts, arrays)}
    if isinstance(value, Mapping):
        return {key: pack(item, arrays) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [pack(item, arrays) for item in value]
    return value


def unpack(packed: Any, arrays: Mapping[str, Any]) -> Any:
    if isinstance(packed, list):
        return [unpack(item, arrays) for item in packed]
    if not isinstance(packed, dict):
        return packed
    if _ARRAY in packed:
        return arrays[packed[_ARRAY]]
    parts = {key: unpack(item, arrays) for key, item in packed.items() if key != _CLASS}
    return _CLASSES[packed[_CLASS]](**parts) if _CLASS in packed else parts
