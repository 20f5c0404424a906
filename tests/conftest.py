import gc
import json
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import pytest
from typer.testing import CliRunner

from forge import cached
from hubport.cli.commands import app
from hubport.parity import memory

pytest_plugins = ["tests.standin_hub.fixture"]

ROOT = Path(__file__).parent.parent

gc.set_threshold(200_000)  # as the command line does: the frameworks hold millions of objects


@pytest.fixture(scope="session")
def forged(request):
    """Runs a module of forge/, unless pytest has its checkpoints cached, and gives the folder."""
    return partial(cached.forged, cache=request.config.cache.mkdir("forged"))


@pytest.fixture(scope="session")
def roberta(forged):
    """The folder of the checkpoints that real fairseq made. Copy one before changing it."""
    return forged("fairseq_roberta")


@pytest.fixture(scope="session")
def tf1_checkpoint(forged):
    """Gives the folder of a TF1 checkpoint, whose name starts with that of its family."""
    return lambda name: forged(f"tf1_{name.partition('-')[0]}") / name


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


@pytest.fixture
def short_of_memory(monkeypatch):
    """A layer at a time fits, and no model does."""

    def from_now_on():
        monkeypatch.setattr(memory, "wide_at_once", lambda *_: 0)
        monkeypatch.setenv("HUBPORT_MEMORY", str(memory.FRAMEWORK_BYTES))

    return from_now_on
