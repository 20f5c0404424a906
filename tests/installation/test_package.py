"""The wheel, built from the sdist as a release is, where only its declared dependencies exist."""

import ast
import json
import os
import subprocess
import sys
import sysconfig
import tomllib
import venv
import zipfile
from importlib.metadata import distribution, packages_distributions
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from uv import find_uv_bin

from hubport.reference.runtimes import COLBERT, FAIRSEQ, RUNTIMES
from tests.conftest import ROOT

pytestmark = pytest.mark.xdist_group("package")

PACKAGE = ROOT / "hubport"
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
DECLARED = [Requirement(line) for line in PROJECT["dependencies"]]


def uv(*arguments):
    subprocess.run([find_uv_bin(), "--quiet", *arguments], check=True)


def needed_by(requirements):
    """The installed distributions that pip would bring for these."""
    seen, waiting = set(), list(requirements)
    while waiting:
        requirement = waiting.pop()
        name = canonicalize_name(requirement.name)
        for extra in {"", *requirement.extras}:
            if (name, extra) not in seen:
                seen.add((name, extra))
                further = map(Requirement, distribution(name).requires or ())
                waiting += [
                    r for r in further if not r.marker or r.marker.evaluate({"extra": extra})
                ]
    return [distribution(name) for name in {name for name, _ in seen}]


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    uv(
        "build",
        "--python",
        sys.executable,
        "--out-dir",
        out := tmp_path_factory.mktemp("dist"),
        ROOT,
    )
    return next(out.glob("*.whl"))


@pytest.fixture(scope="module")
def installed(wheel, tmp_path_factory):
    """A new environment's `hubport`. Its dependencies are links to this one's, to save time."""
    venv.create(home := tmp_path_factory.mktemp("environment"), symlinks=True)
    packages = Path(sysconfig.get_path("purelib", "venv", {"base": str(home)}))
    entries = {f.parts[0]: d.locate_file(f.parts[0]) for d in needed_by(DECLARED) for f in d.files}
    for name in entries.keys() - {"..", "__pycache__"}:
        (packages / name).symlink_to(entries[name])
    uv("pip", "install", "--no-deps", "--python", home / "bin/python", wheel)
    FAIRSEQ.install()  # from here, because the links leave out uv's program
    return home / "bin/hubport"


@pytest.fixture
def hubport(installed, tmp_path):
    def hubport(*arguments):
        run = subprocess.run(
            [installed, *arguments, "--json"],
            cwd=tmp_path,
            env={name: value for name, value in os.environ.items() if name != "PYTHONPATH"},
            capture_output=True,
            text=True,
        )
        assert run.returncode == 0, run.stderr
        return json.loads(run.stdout)

    return hubport


def test_the_wheel_holds_every_file_of_the_package(wheel):
    expected = {
        Path(folder, name).relative_to(ROOT).as_posix()
        for folder, _, names in os.walk(PACKAGE, followlinks=True)
        for name in names
        if not name.endswith(".pyc")
    }

    assert {n for n in zipfile.ZipFile(wheel).namelist() if ".dist-info/" not in n} == expected


def test_it_verifies_against_fairseq(hubport, example):
    assert hubport("convert", example, "out")["verdict"] == "passed"


def test_the_colbert_runtime_finds_what_it_needs_of_the_host(installed, tmp_path):
    # As a file, since a worker does not import the family around it.
    setup = ROOT / "hubport/families/pytorch/colbert/reference/setup.py"
    code = f"import runpy; runpy.run_path({str(setup)!r})['import_colbert']()"

    run = subprocess.run(
        [installed.with_name("python"), "-c", code],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(COLBERT.install())},
        capture_output=True,
        text=True,
    )

    assert run.returncode == 0, run.stderr


def test_init_writes_the_workflows(hubport, example):
    workflows = sorted(f".github/workflows/{path.name}" for path in (ROOT / "workflows").iterdir())

    assert hubport("init", "--sweep", example)["written"] == ["hubport.yaml", *workflows]


def imported_by(path):
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            yield node.module.partition(".")[0]


def test_every_import_is_declared_or_in_a_runtime():
    names = {canonicalize_name(requirement.name) for requirement in DECLARED}
    known = {"hubport", *sys.stdlib_module_names} | {
        module
        for module, providers in packages_distributions().items()
        if names & set(map(canonicalize_name, providers))
    }
    in_runtimes = {path.name for each in RUNTIMES.values() for path in each.install().iterdir()}

    undeclared = {
        f"{module} in {path.relative_to(ROOT)}"
        for path in PACKAGE.rglob("*.py")
        for module in imported_by(path)
        if module not in known
        and not ("reference" in path.with_suffix("").parts and module in in_runtimes)
    }

    assert undeclared == set()
