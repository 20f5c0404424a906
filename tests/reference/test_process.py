import socket
import sys

import pytest

from hubport import Recipe, RuntimeSetupError, convert
from hubport.reference.process import Reference, start_worker
from hubport.reference.runtimes import FAIRSEQ


@pytest.fixture
def python(tmp_path):
    """Makes a `--reference-python` out of a shell script."""

    def python(script):
        path = tmp_path / "python"
        path.write_text(f"#!/bin/sh\n{script}\n")
        path.chmod(0o755)
        return Recipe(reference_python=path)

    return python


def test_the_users_python_runs_the_original_and_sees_no_secret(
    python, example, out, tmp_path, monkeypatch
):
    packages = FAIRSEQ.install()
    monkeypatch.setenv("HUBPORT_CACHE", str(tmp_path / "cache"))
    for name in ("HF_TOKEN", "GITHUB_TOKEN", "AWS_SECRET_ACCESS_KEY", "HF_HOME"):
        monkeypatch.setenv(name, "the-secret")
    seen = tmp_path / "environment"
    recipe = python(f'env > {seen}; PYTHONPATH={packages} exec {sys.executable} "$@"')

    assert convert(example, out, recipe).verdict == "passed"
    assert "HOME=" in seen.read_text()
    assert "the-secret" not in seen.read_text()
    assert not (tmp_path / "cache").exists()


def test_a_worker_cannot_download(python, example, out):
    with socket.create_server(("127.0.0.1", 0)) as server:
        fetch = f"lambda _: socket.socket().connect({server.getsockname()})"
        program = f"import socket, hubport.reference.workers.serve as s; s.serve({fetch})"

        with pytest.raises(RuntimeSetupError, match="may not use the network"):
            convert(example, out, python(f'exec {sys.executable} -c "{program}"'))


@pytest.mark.parametrize("module", ["hubport.mapping", "hubport.families.tf1.electra.towers"])
def test_a_worker_cannot_import_the_converter(python, example, out, module):
    with pytest.raises(RuntimeSetupError, match=f"No module named '{module}'"):
        convert(example, out, python(f'exec {sys.executable} -c "import {module}"'))


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        (f'exec {sys.executable} "$@"', "No module named 'fairseq'"),
        ("kill -KILL $$", "SIGKILL.*memory"),
        ("kill -SEGV $$", "ended by SIGSEGV"),
        (f"exec {sys.executable} -c 'bytearray(1 << 60)'", "ran out of memory"),
        (f"exec {sys.executable} -c 'print(1)' >/dev/full", "ran out of disk space"),
        ("echo no such option >&2; exit 2", "no such option"),
        ("exit 0", "without a word"),
    ],
    ids=["no fairseq", "killed", "crashed", "no memory", "full disk", "misused", "silent"],
)
def test_a_workers_end_is_reported_as_what_it_was(python, example, out, script, cause):
    with pytest.raises(RuntimeSetupError, match=cause):
        convert(example, out, python(script))

    assert not out.exists()


def test_a_hung_worker_is_given_up_on(python, example, out, monkeypatch):
    monkeypatch.setattr("hubport.reference.process.TIME_LIMIT_SECONDS", 0.1)

    with pytest.raises(RuntimeSetupError, match="no result within"):
        convert(example, out, python("exec sleep 600"))


def test_a_python_that_does_not_exist_is_named(example, out):
    with pytest.raises(RuntimeSetupError, match="cannot start /no/python"):
        convert(example, out, Recipe(reference_python="/no/python"))


def test_a_worker_inherits_what_its_gpu_needs_but_no_switch_for_tf32(python, tmp_path, monkeypatch):
    needed = {"HIP_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES", "HSA_OVERRIDE_GFX_VERSION"}
    needed |= {"ROCM_PATH", "MIOPEN_FIND_MODE", "CUDA_VISIBLE_DEVICES", "LD_LIBRARY_PATH"}
    needed |= {f"PYTORCH_{kind}ALLOC_CONF" for kind in ("", "CUDA_", "HIP_")}
    needed |= {"TF_FORCE_GPU_ALLOW_GROWTH"}
    withheld = {"TORCH_ALLOW_TF32_CUBLAS_OVERRIDE", "NVIDIA_TF32_OVERRIDE", "HIPBLASLT_ALLOW_TF32"}
    withheld |= {"MIOPEN_TF32_OVERRIDE", "ROCM_REPO_TOKEN", "CUDA_API_KEY", "PATH_TO_VAULT"}
    for name in needed | withheld:
        monkeypatch.setenv(name, "1")
    seen = tmp_path / "environment"
    running = start_worker(
        Reference(None, "hubport.none", {}), python=python(f"env > {seen}").reference_python
    )

    with running as worker, pytest.raises(RuntimeSetupError, match="without a word"):
        worker.wait()

    names = {line.partition("=")[0] for line in seen.read_text().splitlines()}
    assert names & (needed | withheld) == needed
