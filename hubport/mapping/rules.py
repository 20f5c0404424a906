"""The words in which a family says where each tensor goes."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cached_property
from typing import Any

import numpy as np

from hubport.formats.tensor import Tensor
from hubport.mapping.operations import Operation, constant, unchanged

Shape = tuple[int | str, ...]
"""The size of each axis: a number, or the config key that holds it."""


@dataclass(frozen=True)
class Move:
    """The target is `operation(*sources)`."""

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
        """A glob is slow to compile, and of the many that a model has, most never match."""
        return name.endswith(self._plain_end) and fnmatchcase(name, self.pattern)

    @cached_property
    def _plain_end(self) -> str:
        return re.split(r"[*?\]]", self.pattern)[-1]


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
    return Move((source,), target, operation, shape)


def fill(target: str, tensor: Tensor, *, because: str) -> Fill:
    return Fill(target, tensor, because)


def drop(pattern: str, *, because: str) -> Drop:
    return Drop(pattern, because)


def duplicate(source: str, *, of: str) -> Duplicate:
    return Duplicate(source, of)


def module(source: str, role: str) -> list[Rule]:
    """The weight and bias of a torch module. The architecture knows their shapes."""
    return [move(f"{source}.{p}", f"{role}.{p}") for p in ("weight", "bias")]


def linear(source: str, target: str, inputs: int | str, outputs: int | str) -> list[Rule]:
    """A torch `Linear` with its bias."""
    return [
        move(f"{source}.weight", f"{target}.weight", shape=(outputs, inputs)),
        move(f"{source}.bias", f"{target}.bias", shape=(outputs,)),
    ]


def identity(target: str, width: int, dtype: np.dtype[Any], *, because: str) -> list[Rule]:
    """A torch `Linear` that changes nothing, where the source has no layer."""
    weight = Tensor.computed((width, width), dtype, lambda: np.eye(width, dtype=dtype))
    return [
        fill(f"{target}.weight", weight, because=because),
        fill(f"{target}.bias", constant((width,), dtype), because=because),
    ]


def norm(source: str, target: str, width: int | str) -> list[Rule]:
    """A torch `LayerNorm`."""
    return [move(f"{source}.{p}", f"{target}.{p}", shape=(width,)) for p in ("weight", "bias")]


def under(source: str, target: str, rules: Rules, *, separator: str = ".") -> list[Rule]:
    """Put a scope, which may be empty, before the source names and another before the targets."""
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
    """`under`, once for each `{n}` in the scopes from 0 to `count - 1`."""
    each = list(flatten(rules))
    return [
        rule
        for n in range(count)
        for rule in under(source.format(n=n), target.format(n=n), each, separator=separator)
    ]


def flatten(rules: Rules) -> Iterator[Rule]:
    for rule in rules:
        if isinstance(rule, Rule):
            yield rule
        else:
            yield from flatten(rule)
