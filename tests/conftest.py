import gc
import hashlib
import json
import re
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest
from filelock import FileLock
from typer.testing import CliRunner

from hubport.cli.commands import app

pytest_plugins = ["tests.standin_hub.fixture"]

ROOT = Path(__file__).parent.parent

gc.set_threshold(200_000)  # as the command line does: the frameworks hold millions of objects


def _forge_files(module):
    """The file of a module of forge/, and those of the others that it imports."""
    path = ROOT / f"forge/{module}.py"
    imported = re.findall(r"^\s*from forge(?:\.| import )(\w+)", path.read_text(), re.MULTILINE)
    return {path}.union(*map(_forge_files, imported))


@pytest.fixture(scope="session")
def forged(request):
    """Runs a module of forge/, unless pytest has its checkpoints cached, and gives the folder."""

    def forged(module):
        sources = b"".join(path.read_bytes() for path in sorted(_forge_files(module)))
        cache = request.config.cache.mkdir("forged")
        folder = cache / f"{module}-{hashlib.sha256(sources).hexdigest()[:12]}"
        with FileLock(cache / f"{module}.lock"):
            if not folder.exists():
                shutil.rmtree(partial := cache / f"{module}.partial", ignore_errors=True)
                command = [sys.executable, "-m", f"forge.{module}", partial]
                run = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
                assert run.returncode == 0, run.stderr[-4000:]
                partial.rename(folder)
        return folder

    return forged


@pytest.fixture(scope="session")
def roberta(forged):
    """The folder of the checkpoints that real fairseq made. Copy one before changing it."""
    return forged("fairseq_roberta")


@pytest.fixture(scope="session")
def example():
    return ROOT / "examples/xlmr"


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@dataclass
class Run:
    status: int
    stdout: str
    stderr: str

    @property
    def json(self):
        return json.loads(self.stdout)


@pytest.fixture
def cli():
    """Runs the command line in this process, where transformers is imported already."""

    def cli(*arguments):
        result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
        return Run(result.exit_code, result.stdout, result.stderr)

    return cli
