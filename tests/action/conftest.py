import os
import re
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.conftest import ROOT

TOOLS = ROOT / ".venv/workflow-tools/bin"
os.environ["PATH"] += f"{os.pathsep}{TOOLS}"  # for git-lfs


@dataclass
class Runner:
    """The files and variables by which a GitHub runner and a step talk."""

    folder: Path
    monkeypatch: pytest.MonkeyPatch

    def give(self, **inputs):
        for name, value in inputs.items():
            self.monkeypatch.setenv(f"WITH_{name.rstrip('_').upper()}", str(value))

    @property
    def outputs(self):
        written = (self.folder / "output").read_text()
        blocks = re.findall(r"^([\w-]+)<<(\w+)\n(.*?)\n\2$", written, re.DOTALL | re.MULTILINE)
        return {name: value for name, _, value in blocks}

    @property
    def summary(self):
        return (self.folder / "summary").read_text()


@pytest.fixture
def runner(tmp_path, monkeypatch):
    (folder := tmp_path / "runner").mkdir()
    monkeypatch.setenv("RUNNER_TEMP", str(folder))
    monkeypatch.setenv("GITHUB_OUTPUT", str(folder / "output"))
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(folder / "summary"))
    monkeypatch.chdir(tmp_path)
    return Runner(folder, monkeypatch)
