"""Verification when memory is short."""

import gc
import tempfile

import pytest
from transformers import BertConfig, BertForMaskedLM

from hubport import Recipe, RuntimeSetupError, UsageError, convert, inspect, verify
from hubport.parity import converted, memory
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


def test_a_converted_model_that_cannot_fit_is_offloaded(tmp_path, out, monkeypatch):
    # Deep, because the room that is kept for the largest tensor would hold all of a shallow one.
    sizes = {"hidden_size": 32, "intermediate_size": 64, "max_position_embeddings": 64}
    config = BertConfig(vocab_size=100, num_hidden_layers=8, num_attention_heads=4, **sizes)
    BertForMaskedLM(config).save_pretrained(source := tmp_path / "deep")
    needed = memory.needed_for(inspect(source, Recipe(tokenizer=["none"])).parameters)
    convert(source, out, Recipe(tokenizer=["none"]))
    places, load = set(), converted.ConvertedModel.__init__

    def load_and_look(model, *arguments):
        load(model, *arguments)
        places.update(model.module.hf_device_map.values())

    monkeypatch.setattr(converted.ConvertedModel, "__init__", load_and_look)
    monkeypatch.setenv("HUBPORT_MEMORY", str(needed - 1))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))

    assert verify(out).report.verdict == "passed"
    assert "disk" in places
    gc.collect()
    assert list(tmp_path.glob("hubport-offload-*")) == []

    with editing_weights(out) as tensors:
        tensors["bert.encoder.layer.5.output.dense.weight"].zero_()
    assert "layer 6" in [check.name for check in verify(out).report.checks if not check.passed]


def test_a_limit_that_is_no_size_is_named(monkeypatch):
    monkeypatch.setenv("HUBPORT_MEMORY", "plenty")

    with pytest.raises(UsageError, match="HUBPORT_MEMORY"):
        memory.available()
