import subprocess
import sys

import pytest

from hubport.reference.runtimes import FAIRSEQ


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("HUBPORT_CACHE", str(tmp_path / "cache"))


def test_two_runs_that_start_together_share_one_installation(cli, example, tmp_path):
    assert cli("runtimes", "list", "--json").json["runtimes"][0]["installed"] is False
    command = [sys.executable, "-m", "hubport", "convert", example]
    runs = [subprocess.Popen([*command, tmp_path / name]) for name in ("one", "two")]

    assert [run.wait() for run in runs] == [0, 0]
    assert list(FAIRSEQ.folder.parent.iterdir()) == [FAIRSEQ.folder]
    assert str(FAIRSEQ.folder) == cli("runtimes", "list", "--json").json["runtimes"][0]["path"]

    assert cli("runtimes", "remove", "fairseq").status == 0
    assert not FAIRSEQ.folder.parent.exists()


def test_a_failed_installation_leaves_nothing_and_shows_the_way_on(cli, example, out, monkeypatch):
    monkeypatch.setenv("UV_OFFLINE", "1")
    monkeypatch.setenv("UV_NO_CACHE", "1")

    run = cli("convert", example, out)

    assert run.status == 5
    assert "--reference-python" in run.stderr
    assert not FAIRSEQ.is_installed
    assert not out.exists()


def test_an_unknown_runtime_is_a_usage_error(cli):
    run = cli("runtimes", "install", "caffe")

    assert run.status == 2
    assert "fairseq" in run.stderr


def test_uv_gets_the_library_path_that_python_may_need_to_start(cli, tmp_path, monkeypatch):
    (uv := tmp_path / "uv").write_text('#!/bin/sh\necho "$LD_LIBRARY_PATH" >&2; exit 1\n')
    uv.chmod(0o755)
    monkeypatch.setattr("hubport.reference.runtimes.find_uv_bin", lambda: uv)
    monkeypatch.setenv("LD_LIBRARY_PATH", "/tool-cache/lib")

    assert "/tool-cache/lib" in cli("runtimes", "install", "fairseq").stderr
