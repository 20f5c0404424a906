"""The Action fetches a model's own files from Git LFS, with the real git-lfs."""

import shutil
from pathlib import Path

import pytest

from hubport.action.step import main
from tests.action.github import GITHUB_TOKEN, LAB, git, github, move_to_lfs

pytestmark = pytest.mark.skipif(not shutil.which("git-lfs"), reason="needs git-lfs")


@pytest.fixture
def checkout(runner, example, tmp_path, monkeypatch):
    """Two models, of which the job is for the first. Their folder's name would not do as a glob."""
    (lab := tmp_path / "lab").mkdir()
    monkeypatch.chdir(lab)
    for name in ("a [1], b", "other"):
        move_to_lfs(shutil.copytree(example, lab / name) / "model.pt", tmp_path / "lfs")
    Path("hubport.yaml").write_text(
        "version: 1\nmodels:\n  acme/a:\n    from: a [1], b\n  acme/b:\n    from: other"
    )
    runner.give(command="convert", model="acme/a", out="out", args="--no-verify")
    runner.give(github_token=GITHUB_TOKEN)
    with github(tmp_path) as variables:
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        git(lab, "init")
        git(lab, "remote", "add", "origin", f"{variables['GITHUB_SERVER_URL']}/{LAB}")
        yield lab


def test_only_the_models_own_files_are_fetched_and_kept_once(checkout, example):
    weights = (example / "model.pt").read_bytes()

    assert main() == 0

    contents = {path: path.read_bytes() for path in checkout.rglob("*") if path.is_file()}
    assert [p for p, c in contents.items() if c == weights] == [checkout / "a [1], b/model.pt"]
    assert not any(GITHUB_TOKEN.encode() in content for content in contents.values())


def test_a_tensorflow_checkpoint_that_is_named_by_its_prefix_is_fetched(checkout, runner, tmp_path):
    for name in ("model.ckpt.index", "model.ckpt.data-00000-of-00001"):
        (checkout / name).write_text(name)
        move_to_lfs(checkout / name, tmp_path / "lfs")
    Path("hubport.yaml").write_text("version: 1\nmodels:\n  acme/a:\n    from: model.ckpt")

    main()

    assert [path.read_text() == path.name for path in checkout.glob("model.ckpt.*")] == [True] * 2


def test_an_object_that_was_never_pushed_is_named(checkout, runner, tmp_path):
    pointer = (checkout / "a [1], b/model.pt").read_bytes()
    shutil.rmtree(tmp_path / "lfs")

    assert main() == 4

    assert "model.pt from Git LFS" in runner.summary
    assert "Object does not exist" in runner.summary
    assert (checkout / "a [1], b/model.pt").read_bytes() == pointer


def test_a_runner_without_git_lfs_is_told_so(checkout, runner, monkeypatch):
    monkeypatch.setenv("PATH", str(checkout))

    assert main() == 2
    assert "install git-lfs" in runner.summary
