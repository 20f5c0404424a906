import os
import subprocess
import sys
import time

import psutil
import pytest

from hubport.apart import apart
from hubport.hashing import sha256_of, sha256_of_each


def test_the_work_is_done_in_another_process():
    assert apart(os.getppid) == os.getpid()


def test_hubports_own_functions_are_found_from_any_folder(tmp_path, monkeypatch):
    (tmp_path / "hubport.py").write_text("raise SystemExit")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("hubport.hashing.sha256_of", None)  # so that it cannot be done here

    path = tmp_path / "hubport.py"
    assert apart(sha256_of_each, [path]) == {path: sha256_of(path)}


def test_an_error_is_raised_as_usual(tmp_path, capfd):
    with pytest.raises(FileNotFoundError, match="absent"):
        apart(sha256_of, tmp_path / "absent")
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("program", ["", "/absent", "false", "echo"])
def test_without_another_python_it_is_done_here(monkeypatch, program):
    monkeypatch.setattr(sys, "executable", program)
    assert apart(os.getpid) == os.getpid()


def test_the_work_ends_when_its_caller_is_killed(tmp_path):
    os.mkfifo(endless := tmp_path / "endless")
    program = "import sys, pathlib, hubport.apart as a; p = pathlib.Path(sys.argv[1]); "
    command = [sys.executable, "-c", program + "a.apart(p.read_bytes)", endless]
    with subprocess.Popen(command) as caller, endless.open("wb"):  # opens once the work has begun
        [helper] = psutil.Process(caller.pid).children()
        caller.kill()
        deadline = time.monotonic() + 60
        while is_alive(helper) and time.monotonic() < deadline:
            time.sleep(0.01)
        assert not is_alive(helper)


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
