"""`hubport publish` again, after a run that failed or was killed."""

import os
import shutil
import signal
import subprocess
import sys

import pytest

from hubport import manifest
from hubport.pipeline import workspace
from hubport.progress import SILENT
from tests.standin_hub import HangUpError, refusal

REPO = "acme/xlmr"
UNVERIFIED = ("--no-verify", "--allow-unverified")
CONVERTING = "Writing weights"


@pytest.fixture
def kept(tmp_path, monkeypatch):
    """Moves the workspaces, but not the runtimes, and gives a function that lists them."""
    monkeypatch.setattr(workspace, "cache_folder", lambda name: tmp_path / name)
    return lambda: list(tmp_path.glob("publishing/*/model"))


@pytest.fixture
def fail_once(cli, hub, kept):
    def fail_once(*arguments, repo=REPO):
        hub.intercept("commit", lambda *_: refusal(403, "No"))
        assert cli("publish", repo, "--from", *arguments).status == 4

    return fail_once


def test_a_lasting_failure_leaves_main_alone_and_the_rerun_only_pushes(
    cli, hub, example, kept, waits
):
    hub.seed(REPO, {"README.md": "Ours."})
    hub.intercept("commit", lambda request, _: refusal(503, f"Not for {request.token}"), times=5)
    arguments = ("publish", REPO, "--from", example, "--direct", "--tag", "v1", "--json")

    failed = cli(*arguments)

    assert (failed.status, len(hub.commits(REPO)), len(kept())) == (4, 2, 1)
    assert CONVERTING in failed.stderr
    assert hub.token not in failed.stdout + failed.stderr

    rerun = cli(*arguments)

    assert (rerun.json["verdict"], rerun.json["tag"], kept()) == ("passed", "v1", [])
    assert CONVERTING not in rerun.stderr
    assert f"--revision {rerun.json['commit']}" in rerun.stderr.replace("\n", "")


@pytest.mark.parametrize("change", [None, "weights", "companion", "recipe", "version", "output"])
def test_a_kept_conversion_is_used_only_if_nothing_changed(
    cli, example, tmp_path, kept, fail_once, monkeypatch, change
):
    source = shutil.copytree(example, tmp_path / "source")
    fail_once(source, *UNVERIFIED)
    flags = ("--max-shard-size", "1GB") if change == "recipe" else ()
    match change:
        case "weights":
            flip_a_bit(next(source.glob("*.pt")))
        case "companion":  # a count, which reaches no output
            (source / "dict.txt").write_bytes((source / "dict.txt").read_bytes()[:-1] + b"7\n")
        case "version":
            monkeypatch.setattr("hubport.targets.library.__version__", "9.0")
        case "output":
            flip_a_bit(kept()[0] / "model.safetensors")

    rerun = cli("publish", REPO, "--from", source, *UNVERIFIED, *flags)

    assert ("unfinished publish" in rerun.stderr) == (change is None)
    assert (CONVERTING in rerun.stderr) == (change is not None)


def flip_a_bit(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)


def test_what_depends_on_the_users_code_is_never_kept(example, tmp_path, kept, fail_once):
    import torch

    bundle = {"init_kwargs": {}, "model_state_dict": {"weight": torch.ones(2)}}
    torch.save(bundle, tmp_path / "bundle.pt")

    fail_once(tmp_path / "bundle.pt", "--class", "torch.nn:PReLU", *UNVERIFIED)
    fail_once(example, "--reference-python", sys.executable, *UNVERIFIED, repo="acme/other")

    assert kept() == []


def test_only_the_newest_conversions_are_kept(example, kept, fail_once, monkeypatch):
    monkeypatch.setattr(workspace, "MOST_KEPT", 2)
    for number in range(3):
        fail_once(example, *UNVERIFIED, repo=f"acme/model-{number}")
    names = sorted((folder / "README.md").read_text().split("# model-")[1][0] for folder in kept())
    assert names == ["1", "2"]

    os.utime(kept()[0].with_name("key"), (0, 0))
    with workspace.workspace_for("a running job", SILENT) as running:
        running.clear()
        with workspace.workspace_for("another", SILENT):
            assert len(kept()) == 2
            assert running.folder in kept()


@pytest.mark.parametrize(("route", "applied"), [("lfs_upload", False), ("commit", True)])
def test_a_killed_run_is_finished_by_the_next(hub, example, tmp_path, monkeypatch, route, applied):
    def kill(request, proceed):
        if applied:
            proceed()
        first.kill()
        raise HangUpError

    monkeypatch.setenv("HUBPORT_CACHE", str(tmp_path))
    hub.intercept(route, kill)
    command = [sys.executable, "-m", "hubport", "publish", REPO, "--from", example, *UNVERIFIED]
    first = subprocess.Popen(command)
    assert first.wait() == -signal.SIGKILL

    rerun = subprocess.run(command, capture_output=True, text=True, check=True)

    assert CONVERTING not in rerun.stderr
    (pull,) = hub.pull_requests(REPO)
    assert f"hubport verify {REPO} --pr 1\n" in pull.description
    files = hub.files(REPO, pull.ref)
    recorded = manifest.Manifest.model_validate_json(files["hubport.json"].read_bytes()).files
    assert {name: manifest.sha256_of(files[name]) for name in recorded} == recorded
    assert list(tmp_path.glob("publishing/*/")) == []
