"""The conveniences of the command line."""

import os
import re
import subprocess
import sys

import pytest

from hubport.reference.runtimes import FAIRSEQ


@pytest.mark.parametrize("command", [[], ["convert"], ["cache", "prune"]])
def test_h_is_help(cli, command):
    assert cli(*command, "-h").stdout == cli(*command, "--help").stdout != ""


def test_a_run_ends_with_its_time_and_the_next_command(cli, example, out):
    run = cli("convert", example, out, "--no-verify")

    assert re.search(
        rf"\nDone in \d+ s. Next: hubport publish ORG/MODEL --from {out}\n$", run.stderr
    )


def test_quiet_leaves_the_outcome(cli, example, out):
    run = cli("convert", example, out, "--no-verify", "-q")

    assert run.stderr == ""
    assert run.stdout.startswith("Verdict: unverified")
    assert run.stdout.endswith(f"Wrote {out}\n")


def test_a_shell_can_complete_flags():
    asking = {
        "_HUBPORT_COMPLETE": "complete_bash",
        "COMP_WORDS": "hubport verify --te",
        "COMP_CWORD": "2",
    }

    run = subprocess.run(
        [sys.executable, "-m", "hubport"], env=os.environ | asking, capture_output=True
    )

    assert run.stdout.split() == [b"--texts"]


def test_pruning_the_cache_spares_current_runtimes_and_the_files_of_others(
    cli, tmp_path, monkeypatch
):
    monkeypatch.setenv("HUBPORT_CACHE", str(tmp_path))
    outdated = FAIRSEQ.folder.with_name(f"{sys.implementation.cache_tag}-0123")
    doomed = [tmp_path / "downloads" / ("a" * 64) / "model.pt", outdated / "old.py"]
    spared = [tmp_path / "hub/models--acme--a/blob", FAIRSEQ.folder / "new.py"]
    for path in doomed + spared:
        path.parent.mkdir(parents=True)
        path.write_bytes(bytes(1000))

    assert cli("cache", "list", "--json").json["bytes"].items() >= {
        ("downloads", 1000),
        ("runtimes", 2000),
    }
    assert cli("cache", "prune", "--json").json == {"freed_bytes": 2000}

    assert [path.exists() for path in doomed + spared] == [False, False, True, True]
