"""Verification when memory is short."""

import shutil
from types import SimpleNamespace

import pytest
import torch
from transformers import BertConfig, BertForMaskedLM

from hubport import Recipe, RuntimeSetupError, UsageError, convert, inspect, verify
from hubport.parity import converted, memory
from hubport.parity.rounding import widened
from hubport.pipeline import room
from hubport.reference.process import Worker
from tests.tampering import editing_weights


@pytest.fixture
def needed(example):
    return memory.needed_for(inspect(example).parameters)


def test_two_that_do_not_fit_side_by_side_run_in_turn(example, out, needed, monkeypatch):
    events, wait, load = [], Worker.wait, converted.ConvertedModel.__init__
    monkeypatch.setattr(Worker, "wait", lambda *a: (wait(*a), events.append("original"))[0])
    monkeypatch.setattr(
        converted.ConvertedModel, "__init__", lambda *a: events.append("converted") or load(*a)
    )
    monkeypatch.setenv("HUBPORT_MEMORY", str(2 * needed - 1))

    assert convert(example, out).verdict == "passed"
    assert events[:2] == ["original", "converted"]


def test_an_original_that_cannot_fit_is_refused_before_the_work(example, out, monkeypatch):
    monkeypatch.setenv("HUBPORT_MEMORY", "500MB")

    with pytest.raises(RuntimeSetupError, match=r"needs about 1\.0 GB .* 0\.5 GB are free"):
        convert(example, out)
    assert list(out.parent.iterdir()) == []


@pytest.fixture
def short_of_memory(monkeypatch):
    """A layer at a time fits, and no model does."""

    def from_now_on():
        monkeypatch.setattr(memory, "needed_from_disk", lambda _: 0)
        monkeypatch.setenv("HUBPORT_MEMORY", str(memory.FRAMEWORK_BYTES))

    return from_now_on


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
    half, single, double = torch.float16, torch.float32, torch.float64
    assert [*seen, dtypes()] == [[half, single, half], [half, double, half], [half] * 3]


def test_a_reference_that_cannot_run_from_disk_is_refused(forged, out, short_of_memory):
    short_of_memory()

    with pytest.raises(RuntimeSetupError, match="GB of memory to run"):
        convert(forged("keras_dozen") / "bert", out)


def test_a_disk_without_room_is_refused_before_the_work(cli, example, out, monkeypatch):
    monkeypatch.setattr(room.shutil, "disk_usage", lambda _: SimpleNamespace(free=10**6))

    run = cli("convert", example, out)

    assert (run.status, "Writing weights" in run.stderr) == (2, False)
    assert "needs about 0.01 GB of disk space" in run.stderr


def test_a_limit_that_is_no_size_is_named(monkeypatch):
    monkeypatch.setenv("HUBPORT_MEMORY", "plenty")

    with pytest.raises(UsageError, match="HUBPORT_MEMORY"):
        memory.available()


V2_STAT = "anon 200\nfile 500\nshmem 100\nactive_file 150\ninactive_file 250\n"
V1_STAT = "rss 0\ntotal_rss 200\ntotal_active_file 150\ntotal_inactive_file 250\n"


def v2(limit="max", high="max", used=700):
    return {"max": limit, "high": high, "current": used, "stat": V2_STAT}


def v1(limit=2**63 - 4096):
    return {"limit_in_bytes": limit, "usage_in_bytes": 700, "stat": V1_STAT}


@pytest.mark.parametrize(
    ("membership", "groups", "left"),
    [
        ("0::/job/step/task", {"job": v2(1000), "job/step": v2(), "job/step/task": v2()}, 700),
        ("0::/user/a:b.scope", {"user": v2(5000), "user/a:b.scope": v2(2000, high=900)}, 600),
        ("0::/user/ours", {"user": v2(5000, used=5300), "user/ours": v2(1000)}, 100),
        ("0::/ours", {"ours": v2(high=100), "theirs": v2(1000)}, 0),
        ("0::/", {"": v2(1000)}, 700),
        (
            "5:cpu,cpuacct:/other\n4:memory:/job/step\n0::/",
            {"memory/job": v1(1000), "memory/job/step": v1(), "memory/other": v1(400)},
            700,
        ),
        ("4:memory:/docker/abc", {"memory": v1(1000)}, 700),
        (None, {}, 10**6),
    ],
    ids=["Slurm", "systemd", "busy parent", "throttled", "Docker", "Slurm 1", "Docker 1", "macOS"],
)
def test_the_tightest_cgroup_counts(tmp_path, monkeypatch, membership, groups, left):
    files = {"proc/self/cgroup": membership} if membership else {}
    for group, accounts in groups.items():
        files |= {f"sys/fs/cgroup/{group}/memory.{key}": text for key, text in accounts.items()}
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}".strip() + "\n")
    monkeypatch.setattr(memory, "_SYSTEM", tmp_path, raising=False)
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(available=10**6))

    assert memory.available() == left
