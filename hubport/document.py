"""YAML read as people mean it: scalars stay text, keys are unique, and each knows its line."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from difflib import get_close_matches
from pathlib import Path
from typing import Any, Self

import yaml

from hubport.bounded_yaml import BoundedLoader
from hubport.errors import UsageError
from hubport.recipe import typed_yaml
from hubport.tokenization.text import tidy

MAX_DEPTH = 20
_NULL, _MERGE = "tag:yaml.org,2002:null", "tag:yaml.org,2002:merge"


@dataclass(frozen=True)
class Item:
    """One value of the file."""

    file: Path
    node: yaml.Node
    line: int
    """The line of its key, where it has one."""

    @classmethod
    def read(cls, file: Path, *, if_absent: str | None = None) -> Self:
        """`if_absent` is the hint for a file that is missing or empty."""
        try:
            return cls.parse(file.read_bytes(), file, if_absent=if_absent)
        except OSError as error:
            hint = if_absent if isinstance(error, FileNotFoundError) else None
            raise UsageError(f"cannot read {file}: {error.strerror}", hint=hint) from None

    @classmethod
    def parse(cls, content: bytes, file: Path, *, if_absent: str | None = None) -> Self:
        try:
            node = yaml.compose(tidy(content), BoundedLoader)
        except yaml.MarkedYAMLError as error:
            line = error.problem_mark.line + 1 if error.problem_mark else 1
            raise UsageError(f"{file}, line {line}: {error.problem}") from None
        except (yaml.YAMLError, RecursionError) as error:
            raise UsageError(f"{file} is not YAML: {' '.join(str(error).split())}") from None
        if node is None:
            raise UsageError(f"{file} is empty", hint=if_absent)
        return cls(file, node, node.start_mark.line + 1)

    @property
    def place(self) -> str:
        return f"{self.file}, line {self.line}"

    def mistake(self, message: str, *, hint: str | None = None) -> UsageError:
        return UsageError(f"{self.place}: {message}", hint=hint)

    @property
    def is_null(self) -> bool:
        return bool(self.node.tag == _NULL)

    @property
    def is_mapping(self) -> bool:
        return isinstance(self.node, yaml.MappingNode)

    def mapping(self, known: Collection[str] | None = None, depth: int = 0) -> dict[str, Self]:
        """With `known`, any other key is a mistake, and `_` may be written for `-`."""
        if self.is_null:
            return {}
        if not self.is_mapping or depth > MAX_DEPTH:
            raise self.mistake("expected keys and values")
        merged: dict[str, Self] = {}
        own: dict[str, Self] = {}
        for key, value in self.node.value:
            item = replace(self, node=value, line=key.start_mark.line + 1)
            if key.tag == _MERGE:
                for base in reversed(item.sequence()):
                    merged.update(base.mapping(known, depth + 1))
                continue
            name = replace(item, node=key).text()
            name = name if known is None else name.replace("_", "-")
            if name in own:
                raise item.mistake(f"{name} is given twice; the first is on line {own[name].line}")
            if known is not None and name not in known:
                raise item.mistake(f"unknown key {name}", hint=did_you_mean(name, known))
            own[name] = item
        return merged | own

    def sequence(self) -> list[Self]:
        """One value stands for a list of one."""
        if not isinstance(self.node, yaml.SequenceNode):
            return [] if self.is_null else [self]
        return [replace(self, node=node, line=node.start_mark.line + 1) for node in self.node.value]

    def text(self) -> str:
        """As written: `no` is Norwegian, and `1.10` is not `1.1`."""
        if not isinstance(self.node, yaml.ScalarNode) or not self.node.value:
            raise self.mistake("expected one value")
        return str(self.node.value)

    def typed(self) -> Any:
        """The value with YAML's numbers and booleans, as `--set` would read it."""
        if self.is_mapping:
            self.mapping()  # refuses duplicate keys
        try:
            return typed_yaml(yaml.serialize(self.node))
        except ValueError as error:
            raise self.mistake(str(error)) from None


def did_you_mean(name: str, known: Collection[str]) -> str:
    if nearest := get_close_matches(name, known, n=1):
        return f"did you mean {nearest[0]}?"
    return f"choose from {', '.join(known) or 'none'}"
