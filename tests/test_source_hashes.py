"""Hashing starts before the source is pulled, and still gives the hashes of what is converted."""

import shutil
import subprocess
import sys

import pytest
import torch

from hubport import Recipe, convert
from hubport.hashing import sha256_of
from hubport.pipeline import converting
from hubport.pipeline import hashes as module
from hubport.pipeline.hashes import Hashes


@pytest.fixture
def begun(monkeypatch):
    """A list with an entry for each time that weights were hashed."""
    begun, start = [], module.in_background

    def noting(work):
        begun.extend([work] if any(path.suffix == ".pt" for path in work.args[0]) else [])
        return start(work)

    monkeypatch.setattr(module, "in_background", noting)
    return begun


def test_the_command_hashes_the_weights_early_and_once(cli, example, out, begun, monkeypatch):
    before_the_first_step = []
    monkeypatch.setattr(converting, "check_recipe", lambda _: before_the_first_step.extend(begun))

    assert cli("convert", example, out, "--no-verify").status == 0

    assert len(before_the_first_step) == len(begun) == 1
    assert sha256_of(example / "model.pt") in (out / "hubport.json").read_text()


def test_a_checkpoint_that_is_saved_anew_meanwhile_is_hashed_anew(example, tmp_path, out):
    path = shutil.copytree(example, tmp_path / "source") / "model.pt"
    hashes = Hashes.ahead_of_pulling(path)
    earlier = hashes.of({path.name: path})[path.name]
    torch.save(torch.load(path, weights_only=False) | {"extra_state": {}}, path)

    manifest = convert(path, out, Recipe(verify=False), hashes=hashes)

    assert manifest.sources[path.name] == sha256_of(path) != earlier


@pytest.mark.parametrize("source", ["model.tar.gz", "empty", "absent", "https://127.0.0.1/a.pt"])
def test_only_a_local_checkpoint_is_begun(tmp_path, monkeypatch, begun, source):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "model.tar.gz").touch()
    (tmp_path / "empty").mkdir()

    Hashes.ahead_of_pulling(source)

    assert begun == []


def test_it_can_begin_before_the_slow_imports():
    script = "import sys, hubport.pipeline.hashes; print(*sys.modules)"

    imported = subprocess.check_output([sys.executable, "-c", script], text=True).split()

    assert "hubport.pipeline.hashes" in imported
    assert not {"numpy", "pydantic", "filelock"} & set(imported)
