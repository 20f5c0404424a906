"""A gin file, read as data. Nothing that it imports or refers to is ever loaded or called."""

import ast
import re
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

from hubport.sdk import SourceError, read_text

_TOKEN = re.compile(
    r"""(?P<string>'(?:[^'\\\n]|\\.)*+'|"(?:[^"\\\n]|\\.)*+")"""
    r"|(?P<blank>#.*|\\\r?\n)|(?P<reference>[@%][\w./]+(?:\(\))?)|[\w./]+|[\s\S]"
)
_BINDING = re.compile(r"(?:([\w/]+)/)?([\w.]+)\s*=\s*(.+)", re.DOTALL)
_MOST_ALIASES = 8
_SHOWN = 60
_WAY_FORWARD = "use the operative_config.gin that training wrote beside the checkpoint"


class Gin:
    """Values by `Configurable.parameter`. A reference is a string without its module: `@Name`."""

    def __init__(self, path: Path | None) -> None:
        self.path = path
        self._bindings: dict[tuple[str, str], str] = {}
        self._macros: dict[str, str] = {}
        self._literal = cache(self._parse)
        for statement in _statements(read_text(path) if path else ""):
            if match := _BINDING.fullmatch(statement):
                scope, name, value = match.groups("")
                if "." in name:
                    self._bindings[scope, ".".join(name.split(".")[-2:])] = value
                else:
                    self._macros[f"%{scope}/{name}" if scope else f"%{name}"] = value
            elif not statement.startswith(("import ", "from ")):
                raise self._unreadable(statement)

    def get(self, key: str, default: Any = None, scope: str = "") -> Any:
        """The value within `scope`, which inherits what is bound outside any."""
        text = self._bindings.get((scope, key)) or self._bindings.get(("", key))
        if text is None:
            return default
        value = self._expanded(self._literal(text))
        if isinstance(value, dict):
            return {name: self._expanded(each) for name, each in value.items()}
        return list(map(self._expanded, value)) if isinstance(value, list | tuple) else value

    def bound(self, scope: str = "") -> list[str]:
        """The keys that have a value within `scope`."""
        return list(dict.fromkeys(key for within, key in self._bindings if within in ("", scope)))

    def mentions(self, word: str) -> bool:
        texts = (*(key for _, key in self._bindings), *self._bindings.values())
        return any(word in text for text in (*texts, *self._macros.values()))

    def _expanded(self, value: Any) -> Any:
        for _ in range(_MOST_ALIASES):
            if isinstance(value, str) and value in self._macros:
                value = self._literal(self._macros[value])
        return value

    def _parse(self, text: str) -> Any:
        try:
            return ast.literal_eval(text)
        except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError) as error:
            raise self._unreadable(text) from error

    def _unreadable(self, text: str) -> SourceError:
        return SourceError(f"cannot read {text[:_SHOWN]!r} in {self.path}", hint=_WAY_FORWARD)


def _statements(text: str) -> Iterator[str]:
    """Each on one line, without comments, and with its references and macros quoted."""
    parts: list[str] = []
    depth = 0
    for match in _TOKEN.finditer(f"{text}\n"):
        token = match[0]
        if match.lastgroup == "reference":
            token = repr(re.sub(r"\w+\.", "", token) if token[0] == "@" else token)
        depth += (token in "([{") - (token in ")]}")
        if token == "\n" and depth <= 0:
            yield from filter(None, ["".join(parts).strip()])
            parts.clear()
        else:
            parts.append(" " if match.lastgroup == "blank" or token == "\n" else token)
    if parts:  # a bracket is still open, so the file was cut short
        yield "".join(parts).strip().partition("=")[0]
