"""No family goes without the conformance test."""

import ast
from pathlib import Path

import pytest

from hubport.registry import all_families

TESTS = [f"{family.framework}/test_{family.name}.py" for family in all_families()]


@pytest.mark.parametrize("file", TESTS)
def test_the_family_calls_check_family(file):
    tree = ast.parse((Path(__file__).parent / file).read_bytes())

    calls = (node for node in ast.walk(tree) if isinstance(node, ast.Call))
    assert "check_family" in {ast.unparse(call.func) for call in calls}
