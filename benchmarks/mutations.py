"""Small changes to a tensor, a setting or a file, each of a kind that a converter could make."""

import copy
import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

LONGEST_ENUMERATED = 12
"""Of a longer list, or of a table with more entries than `LARGEST_SETTINGS`, three are changed."""
LARGEST_SETTINGS = 80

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


@dataclass(frozen=True)
class Change:
    place: str
    """A tensor's name with a row, or the path to a value in a file."""
    apply: Callable
    """From the whole array, or the whole file's bytes, to the changed one."""
    was: object = None
    """The value in a JSON file that it replaces."""


def tensor_changes(name, shape, random) -> Iterator[Change]:
    """The first, the last and a random row. A row of a vector is one value."""
    for row in _three_of(shape[0] if shape else 1, random):
        yield Change(f"{name}[{row}]", partial(_with_other_row, row))


def file_changes(name, content, random) -> Iterator[Change]:
    """Each value of a JSON file, and three lines of any other text."""
    if name.endswith((".json", ".metadata")):
        document = json.loads(content)
        for path, value in _values(document, (), random):
            if (other := other_value(value)) != value:
                place = "".join(f"/{step}" for step in path)
                yield Change(f"{name}:{place}", partial(_with_value, path, other), value)
    elif name.endswith((".txt", ".codes")):
        for line in _three_of(len(content.splitlines()), random):
            yield Change(f"{name}:{line}", partial(_with_other_line, line))


def other_value(value):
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


def _three_of(count, random):
    return sorted({0, count - 1, random.randrange(count)})


def _values(value, path, random):
    if isinstance(value, dict | list):
        steps = list(value) if isinstance(value, dict) else list(range(len(value)))
        if len(steps) > (LARGEST_SETTINGS if isinstance(value, dict) else LONGEST_ENUMERATED):
            steps = [steps[at] for at in _three_of(len(steps), random)]
        for step in steps:
            yield from _values(value[step], (*path, step), random)
    else:
        yield path, value


def _with_value(path, value, content):
    parent = document = json.loads(content)
    for step in path[:-1]:
        parent = parent[step]
    parent[path[-1]] = copy.deepcopy(value)
    return json.dumps(document).encode()


def _with_other_line(line, content):
    lines = content.splitlines()
    lines[line] += b"x"
    return b"\n".join(lines) + b"\n"


def _with_other_row(row, array):
    """Values of typical size and the other sign. Zeroing would not change every row."""
    changed = np.atleast_1d(array).copy()
    typical = min(float(np.median(np.abs(changed))), 1.0) or 0.1
    sizes = np.random.RandomState(row).uniform(0.5, 1.5, changed[row].shape) * typical
    changed[row] = np.where(changed[row] > 0, -sizes, sizes)
    return changed.reshape(array.shape)
