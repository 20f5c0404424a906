"""Where parity runs. All but the last tests use a stand-in, and need no GPU."""

import sys

import pytest
import torch

from hubport import Recipe, convert, verify
from hubport.families.pytorch.transformers.reference import PytorchPretrained
from hubport.parity import memory
from hubport.parity.findings import Findings
from hubport.progress import Progress
from hubport.reference.runtimes import COLBERT, FAIRSEQ, PYLATE
from hubport.reference.workers import devices
from hubport.reference.workers.devices import Device, full_precision
from hubport.reference.workers.mapped import Stream
from hubport.reference.workers.recording import Recording
from tests.conftest import ROOT
from tests.families.pytorch import bundle_model
from tests.reference.standin_gpu import GPU, StandInGpu

WORKER_WITH_A_STAND_IN = f"""#!{sys.executable}
import os, runpy, sys
sys.path[:0] = [os.getcwd(), *{{packages}}, "{ROOT}"]
from tests.reference.standin_gpu import StandInGpu
from hubport.reference.workers import devices
devices.gpu_count = lambda: 1
def on_stand_in(method):
    def run(*arguments):
        with StandInGpu():
            return method(*arguments)
    return run
devices.Device._attempt = on_stand_in(devices.Device._attempt)
devices._Placed.round_weights = on_stand_in(devices._Placed.round_weights)
runpy.run_module(sys.argv[-1], run_name="__main__")
"""
NOISY = """
import os, torch

class Noisy(torch.nn.Linear):
    def forward(self, x):
        is_original = os.path.exists("request.json")
        if x.device.type != "cpu" and is_original == {original_is_full}:
            raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB")
        # Each kind of device has a generator of its own.
        return super().forward(x) + torch.rand(2).to(x.device) + (x.device.type != "cpu")

def inputs():
    return {{"x": torch.ones(3, 2)}}
"""

needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")


class Notices(Progress, list):
    notice = list.append


@pytest.fixture
def stand_in(gpus):
    gpus(1)
    with StandInGpu() as gpu:
        yield gpu


@pytest.fixture
def on_stand_in(stand_in, tmp_path):
    """Makes a recipe under which the original, too, finds the stand-in."""

    def on_stand_in(*runtimes, **options):
        python = tmp_path / "python"
        packages = [str(runtime.install()) for runtime in runtimes]
        python.write_text(WORKER_WITH_A_STAND_IN.format(packages=packages))
        python.chmod(0o755)
        return Recipe(reference_python=python, device="cuda", **options)

    return on_stand_in


@pytest.fixture
def colbert(forged):
    return forged("colbert_models") / "bert"


@pytest.fixture
def noisy(tmp_path):
    """Makes a bundle that draws random numbers, and the options that prove it."""

    def noisy(original_is_full=None):
        code = tmp_path / f"noisy_{original_is_full}.py"
        code.write_text(NOISY.format(original_is_full=original_is_full))
        saved = {"init_kwargs": {"in_features": 2, "out_features": 2}}
        saved["model_state_dict"] = torch.nn.Linear(2, 2).state_dict()
        torch.save(saved, source := tmp_path / "model.pt")
        return source, {"model_class": f"{code}:Noisy", "inputs": f"{code}:inputs"}

    return noisy


@pytest.fixture
def gpus(monkeypatch):
    return lambda count: monkeypatch.setattr(devices, "gpu_count", lambda: count)


def failing_off_the_cpu(model, error):
    def compute():
        if model.weight.device.type != "cpu":
            raise error
        return "computed"

    return compute


@pytest.mark.parametrize(
    ("requested", "count", "chosen"),
    [("auto", 0, "cpu"), ("auto", 2, "cuda:0"), ("cpu", 2, "cpu"), ("cuda:1", 2, "cuda:1")],
)
def test_the_choice(gpus, requested, count, chosen):
    gpus(count)

    assert Device(requested).name == chosen


@pytest.mark.parametrize("verb", ["convert", "verify", "publish"])
@pytest.mark.parametrize(
    ("requested", "count", "found"),
    [("cuda", 0, "no CUDA device"), ("cuda:2", 2, "only cuda:0, cuda:1")],
)
def test_a_missing_gpu_is_refused_first(cli, hub, gpus, tmp_path, verb, requested, count, found):
    gpus(count)
    absent, out = tmp_path / "absent.pt", tmp_path / "out"
    arguments = [absent, out] if verb == "convert" else ["lab/model", "--from", absent]

    run = cli(verb, *arguments, "--device", requested)

    assert run.status == 2
    assert f"--device {requested}: torch finds {found}" in run.stderr
    assert not out.exists()


def test_without_parity_the_device_does_not_matter(gpus, example, out):
    gpus(0)

    assert convert(example, out, Recipe(device="cuda", verify=False)).verdict == "unverified"


@pytest.mark.parametrize(
    ("requested", "error", "fallback"),
    [
        ("cuda", torch.OutOfMemoryError("CUDA out of memory."), "ran out of memory on cuda:0"),
        ("cuda", RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED"), "ran out of memory"),
        ("auto", TypeError("wants a CPU"), "could not run on cuda:0 (TypeError: wants a CPU)"),
    ],
)
def test_the_model_leaves_the_gpu(stand_in, requested, error, fallback):
    model, device = torch.nn.Linear(2, 2), Device(requested)

    assert device.run(model, failing_off_the_cpu(model, error)) == "computed"
    assert device.name == "cpu"
    assert fallback in device.fallback


def test_a_gpu_that_was_asked_for_is_left_only_for_memory(stand_in):
    model = torch.nn.Linear(2, 2)

    with pytest.raises(TypeError):
        Device("cuda").run(model, failing_off_the_cpu(model, TypeError()))


def test_the_report_names_both_devices_where_they_differ():
    assert Findings().report(Recording("", [], []), GPU).device == "cuda:0 (the original on cpu)"


def test_the_stand_in_notices_a_tensor_left_behind(stand_in):
    model, inputs = torch.nn.Linear(2, 2).requires_grad_(False), torch.ones(2)

    with pytest.raises(RuntimeError, match="same device"):
        Device("cuda").run(model, lambda: model(inputs))
    with pytest.raises(TypeError, match="to numpy"):
        Device("cuda").run(model, lambda: model(devices.tensor(inputs, model)).numpy())


def test_fairseq_and_transformers_leave_no_tensor_behind(on_stand_in, roberta, out):
    report = convert(roberta / "xlmr", out, on_stand_in(FAIRSEQ, dtype="float16")).parity

    assert (report.verdict, report.device) == ("passed", GPU)


def test_a_transformers_source_leaves_no_tensor_behind(stand_in, example, out):
    convert(example, out, Recipe(verify=False))
    request = {"model_class": "XLMRobertaForMaskedLM", "absent_modules": [], "tokenizer": None}
    request |= {"config": out / "config.json", "weights": out / "model.safetensors"}
    request |= {"generation_config": None, "processor": None, "texts": []}

    recording = devices.on_device(PytorchPretrained)(request | {"device": "cuda"}).record()

    assert recording.device == GPU
    assert "logits" in recording.tables()


def test_colbert_leaves_no_tensor_behind(on_stand_in, colbert, out):
    report = convert(colbert, out, on_stand_in(COLBERT)).parity

    assert (report.verdict, report.device) == ("passed", GPU)


def test_layers_stream_from_disk_and_leave_no_tensor_behind(
    on_stand_in, roberta, colbert, forged, out, short_of_memory
):
    sources = {
        roberta / "xlmr": [FAIRSEQ],
        colbert: [COLBERT],
        forged("pylate_models") / "bert": [PYLATE, COLBERT],
    }
    short_of_memory()

    for source, runtimes in sources.items():
        report = convert(source, out, on_stand_in(*runtimes, dtype="bfloat16")).parity

        assert (report.verdict, report.device) == ("passed", GPU)


def test_a_bundle_streams_from_disk(on_stand_in, tmp_path, out, short_of_memory):
    saved = {"init_kwargs": {}, "model_state_dict": bundle_model.Stack().half().state_dict()}
    torch.save(saved, source := tmp_path / "model.pt")
    module = bundle_model.__name__
    recipe = on_stand_in(model_class=f"{module}:Stack", inputs=f"{module}:inputs")
    short_of_memory()

    report = convert(source, out, recipe).parity

    assert (report.verdict, report.device) == ("passed", GPU)


def test_only_the_layer_that_runs_is_on_the_gpu(stand_in):
    model, seen = torch.nn.ModuleList(torch.nn.Linear(2, 2) for _ in range(3)), []
    Stream(model, memory.new_spill())
    model[1].register_forward_pre_hook(lambda *_: seen.extend(str(e.weight.device) for e in model))

    model.to(GPU)[1](torch.ones(2, device=GPU))

    assert seen == [GPU, GPU, "cpu"]  # the first matrix stays, since it tells the model's device
    assert str(model[1].weight.device) == "cpu"


def test_a_seeded_bundle_leaves_the_gpu_on_both_sides(on_stand_in, noisy, out):
    source, options = noisy(original_is_full=False)

    report = convert(source, out, on_stand_in(**options), progress=(notices := Notices())).parity

    assert (report.verdict, report.device) == ("passed", "cpu")
    assert notices == ["The converted model ran out of memory on cuda:0, so it ran on the CPU"]


def test_a_seeded_bundle_that_fails_on_the_gpu_is_repeated_on_both_sides(
    stand_in, on_stand_in, noisy, out
):
    source, options = noisy()
    convert(source, out, Recipe(verify=False, **options))
    stand_in.fault = 1e-2

    report = verify(
        out, source, on_stand_in(**options).model_copy(update={"device": "auto"})
    ).report

    assert (report.verdict, report.device) == ("passed", "cpu")
    assert "largest difference" in report.gpu_failure


@pytest.mark.parametrize(
    "reduce_precision",
    [
        lambda: torch.set_float32_matmul_precision("medium"),
        lambda: setattr(torch.backends.cuda.matmul, "allow_tf32", True),
        lambda: setattr(torch.backends, "fp32_precision", "tf32"),
    ],
)
def test_precision_is_full_and_then_as_the_caller_had_it(reduce_precision):
    backends = torch.backends
    switches = [backends.cuda.matmul, backends.cudnn.conv, backends.cudnn.rnn]
    switches += [backends.mkldnn.matmul, backends.mkldnn.conv, backends.mkldnn.rnn]

    def settings():
        return [switch.fp32_precision for switch in switches]

    def product():
        return torch.ones(2, 2) @ torch.ones(2, 2)

    with full_precision():  # undoes this test's own settings
        try:
            reduce_precision()
            before = settings()
            with torch.autocast("cpu"):
                with full_precision():
                    assert set(settings()) <= {"ieee", "none"}
                    assert not backends.cuda.matmul.allow_tf32
                    assert product().dtype == torch.float32
                assert product().dtype == torch.bfloat16
            assert settings() == before
            assert before[0] == "tf32"
        finally:
            backends.fp32_precision = "none"


@needs_cuda
def test_fairseq_on_a_gpu_though_the_caller_uses_tf32(roberta, out, monkeypatch):
    monkeypatch.setattr(torch.backends.cuda.matmul, "allow_tf32", True)

    assert convert(roberta / "xlmr", out).parity.device == "cuda:0"
    assert torch.backends.cuda.matmul.allow_tf32


@needs_cuda
def test_colbert_on_a_gpu(colbert, out):
    assert convert(colbert, out).parity.device == "cuda:0"


@needs_cuda
def test_layers_stream_through_a_gpu(roberta, out, short_of_memory):
    short_of_memory()

    assert convert(roberta / "xlmr", out, Recipe(dtype="bfloat16")).parity.device == "cuda:0"


@needs_cuda
def test_a_bundle_on_a_gpu(noisy, out):
    source, options = noisy()

    assert convert(source, out, Recipe(**options)).parity.device == "cuda:0"


@needs_cuda
def test_a_gpu_that_is_really_full():
    model, device = torch.nn.Linear(2, 2), Device("cuda")

    def compute():
        return model.weight.new_empty(2**40 if model.weight.is_cuda else 1)

    assert device.run(model, compute).device.type == "cpu"
    assert device.fallback == "ran out of memory on cuda:0"
