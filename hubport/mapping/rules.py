"""The rules by which a family says where each tensor goes."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from typing import Any

import numpy as np

from hubport.formats.tensor import Tensor
from hubport.mapping.operations import Operation, constant, unchanged

__all__ = ["Drop", "Move", "Rule", "Rules", "drop", "duplicate", "fill", "move"]
__all__ += [
    "batch_norm",
    "flatten",
    "identity",
    "linear",
    "module",
    "norm",
    "repeat",
    "sized",
    "under",
]

Shape = tuple[int | str, ...]
"""The size of each axis: a number, or the config key that holds it."""


@dataclass(frozen=True)
class Move:
    """The target is `operation(*sources)`. With one source, `move` is shorter to write."""

    sources: tuple[str, ...]
    target: str
    operation: Operation = unchanged
    shape: Shape | None = None


@dataclass(frozen=True)
class Fill:
    """The target has no counterpart in the source."""

    target: str
    tensor: Tensor
    because: str


@dataclass(frozen=True)
class Drop:
    """Source tensors that match this glob, and that no other rule uses, are left out."""

    pattern: str
    because: str

    def matches(self, name: str) -> bool:
        return fnmatchcase(name, self.pattern)


@dataclass(frozen=True)
class Duplicate:
    """The source, if present, repeats `original`. Their values are compared before writing."""

    source: str
    original: str


Rule = Move | Fill | Drop | Duplicate
Rules = Iterable["Rule | Rules"]


def move(
    source: str, target: str, operation: Operation = unchanged, *, shape: Shape | None = None
) -> Move:
    """Make the tensor `target` of the tensor `source`, through `operation` if one is given.

    The result must have `shape`. Leave that out where `target` is a role, whose shape is known.
    """
    return Move((source,), target, operation, shape)


def fill(target: str, tensor: Tensor, *, because: str) -> Fill:
    """Write `tensor` as `target`, which the source lacks. The user is told `because`."""
    return Fill(target, tensor, because)


def drop(pattern: str, *, because: str) -> Drop:
    """Leave out the sources that match this glob and that no other rule uses, for a reason."""
    return Drop(pattern, because)


def duplicate(source: str, *, of: str) -> Duplicate:
    """Leave out `source`, if it is there, as a copy `of` another. Their values must be equal."""
    return Duplicate(source, of)


def module(source: str, role: str) -> list[Rule]:
    """Move the weight and bias of a torch module to a role, whose shapes are known."""
    return [move(f"{source}.{p}", f"{role}.{p}") for p in ("weight", "bias")]


def linear(source: str, target: str, inputs: int | str, outputs: int | str) -> list[Rule]:
    """Move a torch `Linear` with its bias. Each size is a number or a config key."""
    return [
        move(f"{source}.weight", f"{target}.weight", shape=(outputs, inputs)),
        move(f"{source}.bias", f"{target}.bias", shape=(outputs,)),
    ]


def identity(target: str, width: int, dtype: np.dtype[Any], *, because: str) -> list[Rule]:
    """Fill a torch `Linear` so that it changes nothing, where the source has no such layer."""
    weight = Tensor.computed((width, width), dtype, lambda: np.eye(width, dtype=dtype))
    return [
        fill(f"{target}.weight", weight, because=because),
        fill(f"{target}.bias", constant((width,), dtype), because=because),
    ]


def norm(source: str, target: str, width: int | str) -> list[Rule]:
    """Move a torch `LayerNorm`, whose `width` is a number or a config key."""
    return [move(f"{source}.{p}", f"{target}.{p}", shape=(width,)) for p in ("weight", "bias")]


def batch_norm(source: str, target: str, width: int | str) -> list[Rule]:
    """Move a torch `BatchNorm1d` with its running statistics."""
    statistics = {"running_mean": (width,), "running_var": (width,), "num_batches_tracked": ()}
    kept = (move(f"{source}.{n}", f"{target}.{n}", shape=shape) for n, shape in statistics.items())
    return [*norm(source, target, width), *kept]


def under(source: str, target: str, rules: Rules, *, separator: str = ".") -> list[Rule]:
    """Prefix the source names of `rules` with the scope `source`, and the targets with `target`.

    Either may be empty. `separator` follows the source's scope: "/" in TensorFlow.
    """
    old = source and source + separator
    new = target and target + "."

    def scoped(rule: Rule) -> Rule:
        match rule:
            case Move(sources, name, operation, shape):
                return Move(tuple(old + each for each in sources), new + name, operation, shape)
            case Fill(name, tensor, because):
                return Fill(new + name, tensor, because)
            case Drop(pattern, because):
                return Drop(old + pattern, because)
            case Duplicate(name, original):
                return Duplicate(old + name, old + original)

    return [scoped(rule) for rule in flatten(rules)]


def repeat(
    count: int, source: str, target: str, rules: Rules, *, separator: str = "."
) -> list[Rule]:
    """Apply `under` to `count` layers, with `{n}` in the two scopes standing for 0, 1, 2, …"""
    each = list(flatten(rules))
    return [
        rule
        for n in range(count)
        for rule in under(source.format(n=n), target.format(n=n), each, separator=separator)
    ]


def sized(rules: Rules, sizes: Mapping[Any, Any]) -> list[Move]:
    """The moves among `rules`, with the keys in their shapes looked up in a nested config."""
    return [
        replace(rule, shape=tuple(sizes.get(axis, axis) for axis in rule.shape))
        for rule in flatten(rules)
        if isinstance(rule, Move) and rule.shape is not None
    ]


def flatten(rules: Rules) -> Iterator[Rule]:
    for rule in rules:
        if isinstance(rule, Rule):
            yield rule
        else:
            yield from flatten(rule)
