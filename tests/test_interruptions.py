"""Ctrl-C, a kill or a full disk, at each step of a conversion that would replace an earlier one."""

import os
import signal
import subprocess
import sys

import psutil
import pytest

from hubport import Recipe, convert, staging
from hubport.scratch import scratch_folder

UNVERIFIED = Recipe(verify=False)
# Runs the command line, and a fault as soon as the named function has returned.
STRIKE = """
import os, pkgutil, resource, signal, sys
from hubport.cli import main

def strike(*arguments, **options):
    result = real(*arguments, **options)
    exec(fault)
    return result

where, fault, *sys.argv[1:] = sys.argv[1:]
owner, _, name = where.rpartition(".")
real = getattr(owner := pkgutil.resolve_name(owner), name)
setattr(owner, name, strike)
signal.signal(signal.SIGINT, signal.default_int_handler)
main()
"""
STEPS = {
    "planned": ("hubport.pipeline.converting.plan", []),
    "weights written": ("hubport.output.write_safetensors", ["--no-verify"]),
    "original running": ("hubport.output.Output.write", []),
    "manifest written": ("hubport.manifest.Manifest.write", ["--no-verify"]),
}


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.fixture
def temporary(tmp_path_factory):
    return tmp_path_factory.mktemp("temporary")


@pytest.fixture
def struck(example, out, temporary):
    """Converts over an earlier result, which must survive the fault."""

    def struck(where, fault, *flags):
        convert(example, out, Recipe(verify=False, dtype="float16"))
        before = contents(out)
        command = [sys.executable, "-c", STRIKE, where, fault, "convert", example, out, *flags]
        environment = {**os.environ, "TMPDIR": str(temporary)}
        run = subprocess.run(command, env=environment, capture_output=True, text=True)
        assert contents(out) == before
        return run

    return struck


def workers_in(folder):
    processes = psutil.process_iter(["cwd"])
    return [each for each in processes if (each.info["cwd"] or "").startswith(str(folder))]


@pytest.mark.parametrize("step", STEPS)
def test_ctrl_c_leaves_nothing_behind(struck, out, temporary, step):
    where, flags = STEPS[step]

    run = struck(where, "signal.raise_signal(signal.SIGINT)", *flags)

    assert (run.returncode, run.stderr.splitlines()[-1]) == (130, "error: interrupted")
    assert workers_in(temporary) == []
    assert [*out.parent.iterdir(), *temporary.iterdir()] == [out]


@pytest.mark.parametrize("step", STEPS)
def test_the_next_run_clears_up_after_a_kill(struck, example, out, temporary, step):
    where, flags = STEPS[step]

    assert struck(where, "os.kill(os.getpid(), 9)", *flags).returncode == -signal.SIGKILL

    psutil.wait_procs(workers_in(temporary), timeout=60)
    assert workers_in(temporary) == []
    assert convert(example, out, UNVERIFIED).model.stored_dtypes == ["float32"]
    with scratch_folder("hubport-reference-", temporary):
        pass
    assert [*out.parent.iterdir(), *temporary.iterdir()] == [out]


@pytest.mark.parametrize("step", ["planned", "weights written", "manifest written"])
def test_a_disk_that_takes_no_more_is_named(struck, out, step):
    where, _ = STEPS[step]

    run = struck(where, "resource.setrlimit(resource.RLIMIT_FSIZE, (9, 9))", "--no-verify")

    assert run.returncode == 2
    assert f"error: cannot write {out}: File too large" in run.stderr
    assert list(out.parent.iterdir()) == [out]


def test_a_kill_between_two_renames_is_undone_by_the_next_run(example, out):
    """On a file system that cannot exchange two folders."""
    convert(example, out, UNVERIFIED)
    before = contents(out)
    program = "import hubport.staging; hubport.staging._exchange = lambda *_: False" + STRIKE
    arguments = ["pathlib.Path.rename", "os.kill(os.getpid(), 9)", "convert", example, out]
    subprocess.run([sys.executable, "-c", program, *arguments, "--no-verify"])
    assert not out.exists()

    with pytest.raises(KeyboardInterrupt), staging.staged(out):
        raise KeyboardInterrupt

    assert contents(out) == before
    assert list(out.parent.iterdir()) == [out]


def test_a_folder_in_use_is_left_alone(tmp_path):
    (unrelated := tmp_path / "work-of-others").mkdir()

    with scratch_folder("work-", tmp_path) as first, scratch_folder("work-", tmp_path) as second:
        assert set(tmp_path.iterdir()) == {unrelated, first, second}
