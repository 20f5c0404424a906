"""Machines other than this one: ARM by asking the package index, and Windows by pretending."""

import os
import re
import subprocess
import sys

import pytest
import yaml
from uv import find_uv_bin

from hubport.reference.runtimes import RUNTIMES
from tests.conftest import ROOT

# Published only as source, and in plain Python.
NEEDS_NO_COMPILER = "antlr4-python3-runtime,s3prl"
ON_WINDOWS = """
import sys, {first}
sys.platform = "win32"
sys.modules.update(dict.fromkeys(["fcntl", "resource", "filelock", "numpy"]))
{then}
"""


@pytest.mark.parametrize("python", ["3.11", "3.13"])
@pytest.mark.parametrize("platform", ["aarch64-apple-darwin", "aarch64-manylinux_2_28"])
@pytest.mark.parametrize("runtime", RUNTIMES)
def test_every_runtime_has_wheels_for_arm(runtime, platform, python, tmp_path):
    command = [find_uv_bin(), "pip", "install", "--dry-run", "--no-deps", "--target", tmp_path]
    command += ["--python", sys.executable, "--python-version", python]
    command += ["--python-platform", platform, "--only-binary=:all:"]
    command += ["--no-binary", NEEDS_NO_COMPILER]
    command += ["--requirement", ROOT / f"hubport/reference/requirements/{runtime}.txt"]

    oldest = os.environ | {"MACOSX_DEPLOYMENT_TARGET": "14.0"}  # that torch itself runs on
    run = subprocess.run(command, cwd=tmp_path, env=oldest, capture_output=True, text=True)

    assert run.returncode == 0, run.stderr
    assert ("+ tensorflow==" in run.stderr) == (runtime == "tensorflow")


def test_no_machine_loads_the_compiled_parts_of_fairseqs_wheel():
    """So the same wheel serves on ARM: Python imports only those that bear its own tag."""
    compiled = [path.name for path in (RUNTIMES["fairseq"].install() / "fairseq").rglob("*.so")]

    assert {name.partition(".")[2] for name in compiled} == {"cpython-38-x86_64-linux-gnu.so"}


def test_ci_runs_tests_that_exist_on_both_kinds_of_arm():
    job = yaml.safe_load((ROOT / ".github/workflows/ci.yml").read_text())["jobs"]["arm"]
    named = re.findall(r"(tests/\S+\.py)(?:::(\w+))?", job["steps"][-1]["run"])

    assert job["strategy"]["matrix"]["runner"] == ["ubuntu-24.04-arm", "macos-15"]
    assert named
    assert [test for file, test in named if f"def {test}" not in (ROOT / file).read_text()] == []


def on_windows(first, then, *arguments):
    """Libraries are imported `first`, because they would look for Windows' own modules."""
    command = [sys.executable, "-c", ON_WINDOWS.format(first=first, then=then), *arguments]
    return subprocess.run(command, capture_output=True, text=True)


def command_on_windows(*arguments):
    libraries = "typer.rich_utils, rich.console, platformdirs, filelock, pydantic.type_adapter"
    return on_windows(libraries, "from hubport.cli import main; main()", *arguments)


@pytest.mark.parametrize("arguments", [["convert", "model.pt", "out"], ["runtimes", "list"]])
def test_on_windows_a_command_points_to_wsl(arguments):
    run = command_on_windows(*arguments)

    assert run.returncode == 2
    assert re.fullmatch(r"error: .*WSL.*\n", run.stderr)


@pytest.mark.parametrize("flag", ["--version", "--help"])
def test_on_windows_the_version_and_the_help_still_show(flag):
    run = command_on_windows(flag)

    assert (run.returncode, "hubport" in run.stdout) == (0, True), run.stderr


def test_on_windows_the_python_api_points_to_wsl():
    run = on_windows("os", "from hubport import __version__, convert")

    assert re.fullmatch(r"hubport.errors.UsageError: .*WSL.*", run.stderr.splitlines()[-1])
