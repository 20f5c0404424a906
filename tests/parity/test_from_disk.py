"""Verification of a model that does not fit in memory."""

import os
import shutil
import subprocess
import sys

import psutil
import pytest
import torch
from safetensors.torch import load_file
from transformers import BertConfig, BertForMaskedLM

from hubport import Recipe, RuntimeSetupError, convert, verify
from hubport.manifest import EVIDENCE_NAME
from hubport.parity import converted, memory
from hubport.parity.rounding import widened
from hubport.pipeline import room
from hubport.pipeline.planning import plan
from hubport.pull import pull
from hubport.reference import process
from hubport.reference.runtimes import COLBERT, MESH_TENSORFLOW, TENSORFLOW
from hubport.reference.workers import spill, user_code
from hubport.reference.workers.mapped_class import MappedClass
from hubport.reference.workers.torch_loading import save_safetensors
from tests.conftest import ROOT
from tests.families.pytorch import bundle_model
from tests.tampering import editing_weights

HALF, SINGLE, DOUBLE = torch.float16, torch.float32, torch.float64

needs_proc = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")


def resaved(source, folder, *, half=False, zipped=True):
    """Halving each tensor by itself also stores a tied table twice, as people's scripts do."""
    path = shutil.copytree(source, folder) / "model.pt"
    saved = torch.load(path, weights_only=False)
    saved["model"] = {name: t.half() if half else t for name, t in saved["model"].items()}
    torch.save(saved, path, _use_new_zipfile_serialization=zipped)
    return folder


def compared(report):
    return report.verdict, report.coverage, [check.name for check in report.checks]


@pytest.mark.parametrize(
    ("saving", "dtype"),
    [({}, None), ({"half": True}, None), ({"half": True, "zipped": False}, None), ({}, "bfloat16")],
)
def test_from_disk_the_same_is_compared(example, out, tmp_path, short_of_memory, saving, dtype):
    source, recipe = resaved(example, tmp_path / "source", **saving), Recipe(dtype=dtype)
    usual = convert(source, out, recipe).parity
    short_of_memory()

    mapped = convert(source, out, recipe).parity

    assert compared(mapped) == compared(usual)
    assert (mapped.rounding_drift or 0) == pytest.approx(usual.rounding_drift or 0, rel=1e-3)
    assert verify(out).report.verdict == "passed"
    with editing_weights(out) as tensors:
        tensors["roberta.encoder.layer.1.output.dense.weight"][3, 5] += 0.1
    assert "layer 2" in [check.name for check in verify(out).report.checks if not check.passed]


@pytest.mark.parametrize(
    "source",
    [
        "fairseq_translation/m2m100",
        "fairseq_language_model/xglm",
        "fairseq_mms/languages",
        "fairseq_s2t/recogniser",
        "fairseq_esm/esm2",
        "tf1_t5/t5",
        "tf1_gpt2/gpt2",
        "tf1_pegasus/pegasus",
        "tf1_funnel/classifier",
        "colbert_models/modernbert",
    ],
)
def test_each_kind_of_reference_runs_from_disk(forged, out, short_of_memory, source):
    module, name = source.split("/")
    short_of_memory()

    assert convert(forged(module) / name, out, Recipe(dtype="float16")).verdict == "passed"


def test_a_folder_of_transformers_in_half_precision_runs_from_disk(
    example, out, tmp_path, short_of_memory
):
    convert(example, source := tmp_path / "source", Recipe(dtype="bfloat16", verify=False))
    (source / "hubport.json").unlink()
    short_of_memory()

    assert convert(source, out).verdict == "passed"


def test_only_the_layer_that_runs_is_widened(tmp_path):
    sizes = {"hidden_size": 32, "intermediate_size": 64, "max_position_embeddings": 64}
    config = BertConfig(vocab_size=100, num_hidden_layers=3, num_attention_heads=4, **sizes)
    BertForMaskedLM(config).half().save_pretrained(tmp_path)
    (model, _), (usual, _) = (
        converted.load(BertForMaskedLM, tmp_path, is_mapped=each, dtype=torch.float32)
        for each in (True, False)
    )
    layers, seen, ids = model.bert.encoder.layer, [], torch.arange(9)[None]

    def dtypes():
        return [layer.output.dense.weight.dtype for layer in layers]

    layers[1].output.register_forward_hook(lambda *_: seen.append(dtypes()))

    assert torch.equal(model(ids).logits, usual(ids).logits)
    with widened(model):
        model(ids)
    assert [*seen, dtypes()] == [[HALF, SINGLE, HALF], [HALF, DOUBLE, HALF], [HALF] * 3]


def test_a_worker_that_cannot_write_names_the_cache(tmp_path):
    reference = process.Reference(None, "hubport.none", {"spill": tmp_path / "missing"})

    with (
        pytest.raises(RuntimeSetupError, match="set HUBPORT_CACHE"),
        process.start_worker(reference),
    ):
        pass


def test_a_reference_that_cannot_run_from_disk_is_refused(forged, out, short_of_memory):
    short_of_memory()

    with pytest.raises(RuntimeSetupError, match="GB of memory to run"):
        convert(forged("keras_dozen") / "bert", out)


@pytest.mark.parametrize("source", ["tf1_t5/t5", "tf1_bert/bert-half", "tf1_xlnet/xlnet"])
def test_a_graph_computes_the_same_from_disk(forged, out, short_of_memory, source):
    module, name = source.split("/")
    convert(forged(module) / name, out)
    usual = recorded(out)
    short_of_memory()

    assert convert(forged(module) / name, out).verdict == "passed"
    assert recorded(out) == usual


def recorded(folder):
    return (folder / EVIDENCE_NAME).read_bytes()


def last_line_of(arguments, *runtimes):
    path = os.pathsep.join(str(runtime.install()) for runtime in runtimes)
    command, environment = [sys.executable, *arguments], os.environ | {"PYTHONPATH": path}
    return subprocess.check_output(command, cwd=ROOT, env=environment, text=True).splitlines()[-1]


@needs_proc
@pytest.mark.parametrize("graph", ["mesh", "saved"])
def test_a_graph_widens_one_matrix_at_a_time(graph):
    arguments = ["-m", "tests.parity.narrow_graphs", graph]

    widened_at_once = float(last_line_of(arguments, MESH_TENSORFLOW, TENSORFLOW))

    assert 0.5 < widened_at_once < 4  # of 16


def test_the_mean_of_steps_runs_from_disk(forged, out, short_of_memory):
    short_of_memory()

    assert convert(forged("fairseq_run") / "run", out, Recipe(average=True)).verdict == "passed"


@pytest.mark.parametrize("family", ["colbert_models", "pylate_models"])
def test_a_colbert_in_mixed_precision_is_compared_alike(
    forged, out, tmp_path, short_of_memory, family
):
    """Its libraries cast a model to the dtype of its first tensor, which would round the rest."""
    source = shutil.copytree(forged(family) / "bert", tmp_path / "source")
    with editing_weights(source) as tensors:
        halved = (name for name in tensors if "embeddings" in name or "attention" in name)
        tensors.update({name: tensors[name].half() for name in halved})
    usual = convert(source, out).parity, recorded(out)
    short_of_memory()

    mapped = convert(source, out).parity

    assert (compared(mapped), recorded(out)) == (compared(usual[0]), usual[1])
    with editing_weights(out) as tensors:
        tensors[next(name for name in tensors if name.endswith("value.weight"))][3, 5] += 0.1
    assert verify(out).report.verdict == "failed"


LOADS_A_COLBERT = """
import sys
from hubport.families.pytorch.colbert.reference import setup
from hubport.reference.workers import spill
setup.import_colbert()
spill.current = spill.Spill(sys.argv[1])
with setup.leaving_weights_on_disk():
    model = setup.load_checkpoint(sys.argv[1]).bert
print({str(each.dtype) for each in model.encoder.parameters() if each.ndim > 1})
"""


def test_colbert_ai_leaves_half_precision_as_it_is(forged, tmp_path):
    source = shutil.copytree(forged("colbert_models") / "bert", tmp_path / "source")
    with editing_weights(source) as tensors:
        tensors.update({name: each.half() for name, each in tensors.items()})
    # As a worker does, it sees the reference alone: the rest of hubport needs transformers 5.
    process._copy_code("hubport.families.pytorch.colbert.reference.encoder", tmp_path)
    (script := tmp_path / "load.py").write_text(LOADS_A_COLBERT)

    assert last_line_of([script, source], COLBERT) == "{'torch.float16'}"


def test_tensors_that_overlap_are_staged_each_with_its_values(tmp_path):
    flat = torch.arange(12.0)
    state = {"a": flat[:6], "tied": flat[:6], "b": flat[4:], "strided": flat.view(3, 4).T}

    save_safetensors(state, path := tmp_path / "model.safetensors")

    torch.testing.assert_close(load_file(path), state, rtol=0, atol=0)


@pytest.fixture
def bundle(tmp_path):
    def bundle(name, **options):
        state = getattr(bundle_model, name)().half().state_dict()
        torch.save({"init_kwargs": {}, "model_state_dict": state}, path := tmp_path / "model.pt")
        module = bundle_model.__name__
        return path, Recipe(model_class=f"{module}:{name}", inputs=f"{module}:inputs", **options)

    return bundle


@pytest.mark.parametrize(
    ("name", "dtype"), [("Sampler", None), ("Stack", None), ("Stack", "bfloat16")]
)
def test_a_bundle_computes_the_same_from_disk(
    bundle, out, monkeypatch, short_of_memory, name, dtype
):
    source, recipe = bundle(name, dtype=dtype)
    short_of_memory()

    assert convert(source, out, recipe).verdict == "passed"
    with monkeypatch.context() as patch:  # the original from disk, against the folder in memory
        patch.setattr(memory, "is_too_large", lambda _: False)
        assert verify(out, source, recipe).report.verdict == "passed"
    with editing_weights(out) as tensors:
        tensors["project.weight"][3, 2] += 0.1
    assert verify(out, source, recipe).report.verdict == "failed"


def is_in_a_file(tensor):
    maps = psutil.Process().memory_maps(grouped=False)
    spans = ([int(end, 16) for end in each.addr.split("-")] for each in maps if "/" in each.path)
    return any(start <= tensor.data_ptr() < stop for start, stop in spans)


@needs_proc
def test_a_class_holds_no_matrix_in_memory_and_none_stays_wide():
    stored = bundle_model.Stack().half().state_dict()
    on_disk = MappedClass(bundle_model.Stack, memory.new_spill())
    matrices = {name: each for name, each in on_disk.model.named_parameters() if each.ndim > 1}

    assert all(map(is_in_a_file, matrices.values()))
    on_disk.load(stored)
    user_code.run(on_disk.model, torch.arange(5))

    del matrices["embed.weight"]  # the first tells the model's dtype
    assert all(each.data_ptr() == stored[name].data_ptr() for name, each in matrices.items())


def test_a_class_that_cannot_run_from_disk_is_told_so(bundle, out, monkeypatch, short_of_memory):
    source, recipe = bundle("KeepsAView")
    short_of_memory()

    with pytest.raises(RuntimeSetupError, match=r"second view of embed\.weight.* enough memory"):
        convert(source, out, recipe)

    monkeypatch.delenv("HUBPORT_MEMORY")
    assert convert(source, out, recipe).verdict == "passed"


@pytest.mark.parametrize(
    ("source", "least"), [("colbert_models/bert", 4), ("tf1_t5/t5", 2), ("fairseq_run/run", 4)]
)
def test_the_copies_on_disk_are_named_before_the_work(
    forged, out, monkeypatch, short_of_memory, source, least
):
    module, name = source.split("/")
    source, recipe = forged(module) / name, Recipe(average=module == "fairseq_run")
    needs = {}
    monkeypatch.setattr(room, "check_free", lambda place, size, _: needs.update({place: size}))
    output = plan(pull(source), recipe)
    room.check_disk(output, None)
    assert not needs
    short_of_memory()

    room.check_disk(output, None)

    assert needs[memory.spill_folder()] > spill.FILE_BYTES + least * output.summary().parameters
