"""How much memory and disk space there is, and what is done with it."""

import shutil
from types import SimpleNamespace

import numpy as np
import pytest

from hubport import Recipe, RuntimeSetupError, UsageError, convert, inspect
from hubport.parity import converted, memory
from hubport.pipeline.planning import plan
from hubport.pipeline.room import Room
from hubport.pull import pull
from hubport.reference.process import Worker
from hubport.reference.workers import spill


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


def test_an_original_in_float64_runs_from_disk_where_only_float32_would_fit(forged, monkeypatch):
    output = plan(pull(forged("fairseq_s2t") / "recogniser"), Recipe())
    parameters = output.summary().parameters

    def room_with(values):
        monkeypatch.setenv("HUBPORT_MEMORY", str(memory.needed_for(values)))
        return Room.find(output)

    assert room_with(2 * parameters).spill_bytes is None
    assert room_with(2 * parameters - 1).spill_bytes


@pytest.mark.parametrize("stored", [np.float32, np.float16])
def test_tensorflow_can_use_kept_weights_without_a_copy(stored):
    values = np.arange(40, dtype=stored)

    for start in range(20):
        kept = spill.kept(values[start:], np.float32)

        assert (kept.ctypes.data % 64, kept.tolist()) == (0, values[start:].tolist())


def test_a_disk_without_room_is_refused_before_the_work(cli, example, out, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=10**6))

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
