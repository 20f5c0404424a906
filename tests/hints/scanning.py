"""Finds, in the package's source, every error whose hint names one of hubport's flags."""

import ast
import re
from dataclasses import dataclass
from pathlib import Path

from typer.main import get_command

import hubport
from hubport.cli.commands import app

PACKAGE = Path(hubport.__file__).parent
FLAG = re.compile(r"(?<![\w-])--[a-z][a-z-]*")


@dataclass(frozen=True)
class Site:
    file: str
    lines: range
    text: str
    """All the strings that the hint may be made of."""

    def __str__(self):
        return f"hubport/{self.file}:{self.lines[0]}: {self.text}"


def hints_with_flags():
    flags = set(_flags_of(get_command(app)))
    trees = {path: ast.parse(path.read_bytes()) for path in sorted(PACKAGE.rglob("*.py"))}
    constants = {
        name: values
        for tree in trees.values()
        for name, values in _assigned(tree.body).items()
        if name.isupper() and not name.startswith("_")
    }
    for path, tree in trees.items():
        for call, hint, names in _hints_in(tree, constants | _assigned(tree.body)):
            if flags.intersection(FLAG.findall(text := " ".join(_strings(hint, names)))):
                lines = range(call.lineno, call.end_lineno + 1)
                yield Site(path.relative_to(PACKAGE).as_posix(), lines, text)


def _flags_of(command):
    yield from (flag for parameter in command.params for flag in parameter.opts)
    for each in getattr(command, "commands", {}).values():
        yield from _flags_of(each)


def _hints_in(node, names):
    if isinstance(node, ast.FunctionDef):
        names = names | _assigned(ast.walk(node))
    if isinstance(node, ast.Call):
        yield from ((node, each.value, names) for each in node.keywords if each.arg == "hint")
    for child in ast.iter_child_nodes(node):
        yield from _hints_in(child, names)


def _assigned(nodes):
    found = {}
    for node in nodes:
        for target in node.targets if isinstance(node, ast.Assign) else ():
            if isinstance(target, ast.Name):
                found.setdefault(target.id, []).append(node.value)
    return found


def _strings(expression, names):
    """Those in an expression, and in the values of the names that it uses."""
    for node in ast.walk(expression):
        if isinstance(node, ast.Constant) and isinstance(node.value, str):
            yield node.value
        name = getattr(node, "id", None) or getattr(node, "attr", None)
        for value in names.get(name, ()):
            yield from _strings(value, {key: each for key, each in names.items() if key != name})
