"""A GPU's rounding must not decide a verdict. The GPU is the stand-in."""

import shutil
import sys

import pytest
import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import scaled_dot_product_attention

from hubport import ParityError, Recipe, convert, verify
from hubport.manifest import EVIDENCE_NAME
from hubport.parity.evidence import Evidence
from hubport.reference.runtimes import FAIRSEQ
from hubport.reference.workers import devices
from hubport.reference.workers.devices import Device
from tests.reference.standin_gpu import GPU, StandInGpu
from tests.reference.test_devices import WORKER_WITH_A_STAND_IN, Notices
from tests.tampering import editing_weights

FAULT = 1e-2


@pytest.fixture
def gpu(monkeypatch):
    monkeypatch.setattr(devices, "gpu_count", lambda: 1)
    with StandInGpu() as gpu:
        yield gpu


@pytest.fixture(scope="module")
def converted(example, tmp_path_factory):
    convert(example, folder := tmp_path_factory.mktemp("converted") / "out", Recipe(device="cpu"))
    return folder


def backends():
    names = ("math", "flash", "mem_efficient", "cudnn")
    return {name for name in names if getattr(torch.backends.cuda, f"{name}_sdp_enabled")()}


def test_attention_on_a_gpu_is_plain_float32(gpu):
    model, values = torch.nn.Linear(1, 1), torch.randn(1, 2, 16, 8)

    def attend():
        return scaled_dot_product_attention(*[devices.beside(values, model)] * 3).cpu()

    with sdpa_kernel(SDPBackend.MATH):
        exact = attend()

    assert Device("cuda").run(model, attend).equal(exact)
    with sdpa_kernel([SDPBackend.MATH, SDPBackend.EFFICIENT_ATTENTION]):
        assert not attend().equal(exact)


def test_attention_stays_as_the_caller_chose_on_the_cpu_and_afterwards(gpu):
    model, chosen = torch.nn.Linear(1, 1), {"flash", "mem_efficient"}

    with sdpa_kernel([SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION]):
        assert Device("cuda").run(model, backends) == {"math"}
        with pytest.raises(ZeroDivisionError):
            Device("cuda").run(model, lambda: 1 / 0)
        assert backends() == chosen
        assert Device("cpu").run(model, backends) == chosen


def test_an_old_torch_may_lack_a_backend(gpu, monkeypatch):
    monkeypatch.delattr(torch.backends.cuda, "enable_cudnn_sdp")
    monkeypatch.delattr(torch.backends.cuda, "cudnn_sdp_enabled")
    is_fused = torch.backends.cuda.mem_efficient_sdp_enabled

    assert Device("cuda").run(torch.nn.Linear(1, 1), is_fused) is False


def test_both_sides_repeat_on_the_cpu_and_the_evidence_is_the_cpus(gpu, example, out, tmp_path):
    worker = WORKER_WITH_A_STAND_IN.format(packages=[str(FAIRSEQ.install())])
    (python := tmp_path / "python").write_text(worker.replace("Gpu()", f"Gpu({-FAULT})"))
    python.chmod(0o755)
    gpu.fault, notices = FAULT, Notices()

    report = convert(example, out, Recipe(reference_python=python), progress=notices).parity

    assert (report.verdict, report.device) == ("passed", "cpu")
    assert "largest difference" in report.gpu_failure
    assert notices == [f"Parity failed on the GPU at {report.gpu_failure}. Repeating it on the CPU"]
    assert "repeated on the CPU" in (out / "README.md").read_text()
    assert Evidence.read(out / EVIDENCE_NAME).recording.device == "cpu"


def test_a_recheck_repeats_on_the_cpu(gpu, converted, cli):
    gpu.fault = FAULT

    run = cli("verify", converted, "--json")

    assert (run.status, run.json["parity"]["device"]) == (0, "cpu")
    assert "largest difference" in run.json["parity"]["gpu_failure"]
    assert "Repeated on the CPU" in run.stderr


def test_a_wrong_model_fails_on_the_cpu_too(gpu, converted, out):
    shutil.copytree(converted, out)
    with editing_weights(out) as tensors:
        tensors["roberta.encoder.layer.0.output.dense.weight"].zero_()

    report = verify(out).report

    assert (report.verdict, report.device) == ("failed", "cpu")
    assert "layer 1" in [check.name for check in report.checks if not check.passed]


def test_a_gpu_that_was_asked_for_gives_the_verdict(gpu, converted):
    gpu.fault = FAULT

    result = verify(converted, recipe=Recipe(device="cuda"))

    assert result.report.verdict == "failed"
    assert result.report.device.startswith(GPU)
    assert "--device cpu" in ParityError(result.model, result.report).hint


@pytest.fixture
def without_torch(monkeypatch):
    """As in the Action's push job."""
    for name in ("torch", "hubport.reference.workers.devices"):
        monkeypatch.setitem(sys.modules, name, None)


def test_publishing_a_converted_folder_needs_no_device(converted, without_torch, cli, hub):
    run = cli("publish", "lab/model", "--from", converted, "--device", "cuda", "--dry-run")

    assert run.status == 0, run.stderr


def test_checking_only_hashes_needs_no_device(example, out, without_torch):
    convert(example, out, Recipe(verify=False))

    assert verify(out, recipe=Recipe(device="cuda")).report.verdict == "unverified"


@pytest.mark.parametrize("device", ["auto", "cuda"])
def test_a_missing_torch_is_named_before_the_work(converted, without_torch, cli, hub, out, device):
    commands = [
        ("convert", "absent.pt", out),
        ("publish", "lab/model", "--from", "absent.pt"),
        ("verify", converted),
    ]
    for command in commands:
        run = cli(*command, "--device", device)

        assert run.status == 5
        assert "needs torch, which is not installed" in run.stderr
