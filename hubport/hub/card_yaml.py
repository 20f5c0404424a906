"""A card's metadata, read as the Hub reads it and edited in place.

The Hub reads YAML 1.2, where `no` and `on` are text. PyYAML reads 1.1, where they are booleans.
Round-trip libraries normalise indentation and spacing, so edits are spliced into the text instead.
"""

import copy
import re
import sys
from collections.abc import Iterator
from typing import Any, ClassVar, NamedTuple

import yaml

from hubport.bounded_yaml import BoundedLoader

Metadata = dict[str, Any]

_TAG = "tag:yaml.org,2002:"
_CORE_SCHEMA = {
    "null": r"null|Null|NULL|~|",
    "bool": r"true|True|TRUE|false|False|FALSE",
    "int": r"[-+]?[0-9]+|0o[0-7]+|0x[0-9a-fA-F]+",
    "float": r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?"
    r"|[-+]?\.(inf|Inf|INF)|\.(nan|NaN|NAN)",
    "merge": r"<<",
}
# YAML allows tabs after an indicator and at the end of a line, and PyYAML does not.
_SEPARATING_SPACE = re.compile(r"(?<=[:,-])[ \t]+|(?<![ \t])[ \t]+(?=#|\r?$)", re.MULTILINE)
_ITEM_START = re.compile(r"^ *- *", re.MULTILINE)


class _Loader(BoundedLoader):
    """YAML 1.2's core schema. An alias becomes a node of its own, marked where it is written."""

    yaml_implicit_resolvers: ClassVar[dict[Any, Any]] = {}  # type: ignore[misc]

    def __init__(self, text: str) -> None:
        super().__init__(_SEPARATING_SPACE.sub(lambda space: " " * len(space[0]), text))
        self.aliases: dict[yaml.Node, yaml.Node] = {}
        """Each alias, with the node that it stands for."""

    def compose_node(self, parent: yaml.Node | None, index: Any) -> Any:
        event = self.peek_event()  # type: ignore[no-untyped-call]
        node = super().compose_node(parent, index)
        if node is None or not isinstance(event, yaml.AliasEvent):
            return node
        alias = copy.copy(node)
        alias.start_mark, alias.end_mark = event.start_mark, event.end_mark
        self.aliases[alias] = node
        return alias

    def construct_int(self, node: yaml.ScalarNode) -> int:
        """A leading zero does not mean octal."""
        return int(node.value, 0 if node.value.startswith(("0o", "0x")) else 10)


class _Dumper(yaml.SafeDumper):
    """Quotes what either version would not read as text, since huggingface_hub reads 1.1."""

    def ignore_aliases(self, data: Any) -> bool:
        return True


_Loader.add_constructor(f"{_TAG}int", _Loader.construct_int)
for _name, _pattern in _CORE_SCHEMA.items():
    for _class in (_Loader, _Dumper):
        _class.add_implicit_resolver(_TAG + _name, re.compile(rf"(?:{_pattern})\Z"), None)


def load_metadata(text: str) -> Metadata:
    """Raises a ValueError that says what is wrong."""
    try:
        metadata = yaml.load(text, _Loader)
    except yaml.MarkedYAMLError as error:
        place = f" on its line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise ValueError(f"{error.problem}{place}") from None
    except (yaml.YAMLError, RecursionError, KeyError, AttributeError) as error:
        # The last two are how PyYAML fails on `!!bool` or `!!timestamp` before other text.
        raise ValueError(" ".join(str(error).split())) from None
    if not isinstance(metadata, dict | None):
        raise ValueError("it has no keys")
    return metadata or {}


def dump_yaml(value: Any, *, flow: bool = False) -> str:
    options: dict[str, Any] = {"sort_keys": False, "allow_unicode": True, "width": sys.maxsize}
    return str(yaml.dump(value, Dumper=_Dumper, default_flow_style=flow, **options))


def set_value(text: str, key: str, value: Any, newline: str = "\n") -> str:
    """`text` with this value for the key. A list that only grows keeps its items as written.

    Raises a ValueError rather than return a text in which anything else reads differently.
    """
    before, edited = load_metadata(text), text
    for edit in sorted(_Editor(text, before).edits(key, value), reverse=True):
        edited = edited[: edit.start] + edit.text.replace("\n", newline) + edited[edit.end :]
    if load_metadata(edited) != before | {key: value}:
        raise ValueError("the change would alter other values")
    return edited


class _Edit(NamedTuple):
    start: int
    end: int
    text: str


class _Editor:
    def __init__(self, text: str, metadata: Metadata) -> None:
        loader = _Loader(text)
        self._root = loader.get_single_node()
        self._aliases = loader.aliases
        self._text = text
        self._metadata = metadata

    def edits(self, key: str, value: Any) -> Iterator[_Edit]:
        entries = self._root.value if isinstance(self._root, yaml.MappingNode) else []
        node = {name.value: node for name, node in entries}.get(key)
        if node is None:
            yield self._add_entry(key, value)
            return
        old = self._metadata[key]
        kept = old if isinstance(old, list) else [old]
        grows = isinstance(value, list) and value[: len(kept)] == kept
        if grows and isinstance(node, yaml.SequenceNode) and node not in self._aliases:
            yield self._add_items(node, value[len(kept) :])
        elif grows and self._fits_in_brackets(node):
            items = [self._written(node), *map(_inline, value[1:])]
            yield self._replace(node, f"[{', '.join(items)}]")
        else:
            yield self._replace(node, _inline(value))
        # An alias of the old value would change with it, so it is written out.
        for alias, target in self._aliases.items():
            if target is node:
                yield self._replace(alias, _inline(old))

    def _add_entry(self, key: str, value: Any) -> _Edit:
        root = self._root
        if isinstance(root, yaml.MappingNode) and root.flow_style:
            return self._add_in_brackets(root, _inline({key: value})[1:-1])
        end = root.end_mark.index if root else len(self._text)
        indent = " " * root.start_mark.column if root else ""
        lines = dump_yaml({key: value}).splitlines(keepends=True)
        return _Edit(end, end, "".join(indent + line for line in lines))

    def _add_items(self, node: yaml.SequenceNode, items: list[Any]) -> _Edit:
        if node.flow_style:
            return self._add_in_brackets(node, _inline(items)[1:-1])
        first = _ITEM_START.search(self._text, node.start_mark.index - node.start_mark.column)
        dash = first[0].ljust(first[0].index("-") + 2) if first else "- "
        next_line = self._text.index("\n", self._end(node)) + 1
        return _Edit(next_line, next_line, "".join(f"{dash}{_inline(item)}\n" for item in items))

    def _add_in_brackets(self, node: yaml.CollectionNode, written: str) -> _Edit:
        if not node.value:
            return _Edit(node.end_mark.index - 1, node.end_mark.index - 1, written)
        end = self._end(_last_child(node))
        return _Edit(end, end, f", {written}")

    def _replace(self, node: yaml.Node, written: str) -> _Edit:
        space = "" if self._written(node) else " "  # an empty value starts right at the colon
        if (
            isinstance(node, yaml.SequenceNode)
            and not node.flow_style
            and node not in self._aliases
        ):
            space = "  "  # its dashes may stand right below its key, and a bracket may not
        return _Edit(node.start_mark.index, self._end(node), space + written)

    def _fits_in_brackets(self, node: yaml.Node) -> bool:
        if not isinstance(node, yaml.ScalarNode):
            return False
        return node.style in ("'", '"') or not (node.style or re.search(r"[][{},?:]", node.value))

    def _written(self, node: yaml.Node) -> str:
        return self._text[node.start_mark.index : self._end(node)]

    def _end(self, node: yaml.Node) -> int:
        """A block's own mark lies past the comments and blank lines that follow it."""
        is_block = isinstance(node, yaml.CollectionNode) and not node.flow_style
        if is_block and node not in self._aliases:
            return self._end(_last_child(node))
        return len(self._text[: node.end_mark.index].rstrip())


def _last_child(node: yaml.Node) -> yaml.Node:
    last: yaml.Node = node.value[-1][1] if isinstance(node, yaml.MappingNode) else node.value[-1]
    return last


def _inline(value: Any) -> str:
    """Quoted so that it can stand inside brackets too."""
    return dump_yaml([value], flow=True).strip()[1:-1]
