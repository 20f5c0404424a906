"""Small changes to a tensor, a setting or a file, each of a kind that a converter could make."""

import json
from collections.abc import Callable, Iterator
from functools import partial, reduce
from operator import getitem
from random import Random
from typing import Any

import numpy as np
import torch
from safetensors.torch import load, save

from hubport.formats.tensor import Array

LONGEST_LIST, LARGEST_TABLE = 12, 80
"""A larger one is data, such as a vocabulary, and only three of its entries are changed."""

# Where a setting is one of a few words, any other text would fail to load and so prove nothing.
_OTHER_WORD = {
    "gelu": "gelu_new",
    "gelu_new": "gelu",
    "relu": "gelu",
    "swish": "gelu",
    "tanh": "relu",
    "float32": "float16",
    "left": "right",
    "right": "left",
    "Left": "Right",
    "Right": "Left",
    "always": "never",
    "first": "always",
    "never": "always",
    "cosine": "l2",
    "group": "layer",
    "layer": "group",
    "Isolated": "Removed",
    "Removed": "Isolated",
    "regression": "multi_label_classification",
    "single_label_classification": "multi_label_classification",
}

Change = tuple[str, Callable[[], bytes], object]
"""The place, a function that returns the changed file, and the JSON value that was there."""


def file_changes(file: str, content: bytes, random: Random) -> Iterator[Change]:
    """Three rows of each tensor, each value of a JSON file, and three lines of any other text."""
    if file.endswith(".safetensors"):
        prefix = "" if file == "model.safetensors" else f"{file}:"
        for name, tensor in sorted(load(content).items()):
            for row in three_of(len(tensor) if tensor.ndim else 1, random):
                yield f"{prefix}{name}[{row}]", partial(_with_row, content, name, row), None
    elif file.endswith((".json", ".metadata")):
        for path, value in _leaves(json.loads(content), (), random):
            if (other := other_value(value)) != value:
                place = "/".join([f"{file}:", *map(str, path)])
                yield place, partial(_with_value, content, path, other), value
    elif file.endswith((".txt", ".codes")):
        for line in three_of(len(content.splitlines()), random):
            yield f"{file}:{line}", partial(_with_line, content, line), None


def three_of(count: int, random: Random) -> list[int]:
    return sorted({0, count - 1, random.randrange(count)})


def other_value(value: Any) -> Any:
    """Another value of the same kind. Null and empty ones have none, and stay as they are."""
    match value:
        case bool():
            return not value
        case int():
            return value + 1
        case float():
            return value * 10 if 0 < abs(value) < 1e-3 else value / 2 or 0.1
        case str():
            return _OTHER_WORD.get(value, value + "x")
        case [first, *others]:
            return [other_value(first), *others]
        case dict() if value:
            first = next(iter(value))
            return value | {first: other_value(value[first])}
    return value


def other_row(array: Array, row: int) -> Array:
    """The row gets values of typical size and the other sign. Zeroing would not change all rows."""
    changed = np.atleast_1d(array).copy()
    typical = min(float(np.median(np.abs(changed))), 1.0) or 0.1
    sizes = np.random.RandomState(row).uniform(0.5, 1.5, changed[row].shape) * typical
    changed[row] = np.where(changed[row] > 0, -sizes, sizes)
    return changed.reshape(array.shape)


def _leaves(value: Any, path: tuple[Any, ...], random: Random) -> Iterator[tuple[Any, Any]]:
    if isinstance(value, dict | list):
        steps = list(value if isinstance(value, dict) else range(len(value)))
        if len(steps) > (LARGEST_TABLE if isinstance(value, dict) else LONGEST_LIST):
            steps = [steps[at] for at in three_of(len(steps), random)]
        for step in steps:
            yield from _leaves(value[step], (*path, step), random)
    else:
        yield path, value


def _with_row(content: bytes, name: str, row: int) -> bytes:
    tensors = load(content)
    tensors[name].copy_(torch.from_numpy(other_row(tensors[name].double().numpy(), row)))
    return save(tensors, metadata={"format": "pt"})


def _with_value(content: bytes, path: tuple[Any, ...], value: Any) -> bytes:
    document = json.loads(content)
    reduce(getitem, path[:-1], document)[path[-1]] = value
    return json.dumps(document).encode()


def _with_line(content: bytes, line: int) -> bytes:
    lines = content.splitlines()
    lines[line] += b"x"
    return b"\n".join(lines) + b"\n"
