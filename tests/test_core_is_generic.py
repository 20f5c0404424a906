"""The core names no source framework, and treats no library specially."""

import ast
import re
from pathlib import Path

import pytest

import hubport

PACKAGE = Path(hubport.__file__).parent
FRAMEWORK = re.compile(r"fairseq|colbert|tensorflow|keras|tf1|model.garden", re.IGNORECASE)
LIBRARY_TEST = re.compile(r"""\blibrary [=!]= ["']""")


def code_of(path):
    """Without comments and docstrings."""
    text = path.read_text(encoding="utf-8")
    if path.suffix == ".jinja":
        return re.sub(r"\{#.*?#\}", "", text, flags=re.DOTALL)
    tree = ast.parse(text)
    for node in ast.walk(tree):
        if isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant):
            node.value.value = ""
    return ast.unparse(tree)


def matches(pattern, folder):
    paths = [*folder.rglob("*.py"), *folder.rglob("*.jinja")]
    assert paths
    found = {str(path.relative_to(PACKAGE)): pattern.search(code_of(path)) for path in paths}
    return {name: match[0] for name, match in found.items() if match}


@pytest.mark.parametrize("folder", ["cli", "hub", "mapping", "parity", "pipeline"])
def test_the_core_names_no_framework(folder):
    assert matches(FRAMEWORK, PACKAGE / folder) == {}


def test_no_code_compares_a_library_with_a_string():
    assert matches(LIBRARY_TEST, PACKAGE) == {}
