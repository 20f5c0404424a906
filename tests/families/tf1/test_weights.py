"""`--weights ema` and `--average`."""

import shutil
from dataclasses import replace

import numpy as np
import pytest

from hubport import ParityError, Recipe, SourceError, convert, inspect
from hubport.formats.tf_bundle import read_bundle
from hubport.pipeline.planning import plan
from hubport.registry import plan_conversion
from hubport.sources.weights import Step
from hubport.sources.weights.run import Run

STORED = "bert/encoder/layer_1/output/dense/bias"
SHADOW = f"{STORED}/ExponentialMovingAverage"
AVERAGE, EMA = Recipe(average=True), Recipe(weights="ema")


@pytest.fixture
def run(forged, tmp_path):
    return shutil.copytree(forged("tf1_run") / "run", tmp_path / "run")


def stored(run, name, step=1100):
    return read_bundle(run / f"model.ckpt-{step}").tensors[name].read()


def converted(conversion):
    return conversion.plan.targets["bert.encoder.layer.1.output.dense.bias"].read()


def copy_step(source, step, target):
    for path in source.glob(f"model.ckpt-{step}.*"):
        shutil.copy(path, f"{target}{path.suffix}")


def test_shadows_are_taken_only_if_asked_for(run):
    plain, averaged = plan_conversion(run, Recipe()), plan_conversion(run, EMA)

    assert np.array_equal(converted(plain), stored(run, STORED))
    assert SHADOW in plain.plan.dropped["moving average, which --weights ema takes"]
    assert np.array_equal(converted(averaged), stored(run, SHADOW))
    [frozen] = (note for note in averaged.notes if "keep their values" in note)
    assert "bert/embeddings/word_embeddings" in frozen
    assert "encoder" not in frozen


def test_shadows_are_found_behind_the_scope_that_made_them(run):
    bundle = read_bundle(run / "model.ckpt-1100")
    tensors = {STORED: bundle.tensors[STORED], f"train/{SHADOW}": bundle.tensors[SHADOW]}

    step = Step.of_tf1(replace(bundle, tensors=tensors))

    assert step.with_moving_average() == {STORED: bundle.tensors[SHADOW]}


def test_an_export_of_the_shadows_alone_is_proved(run, out):
    recipe = Recipe(weights="ema", tokenizer=[str(run / "vocab.txt")])

    assert np.array_equal(converted(plan(run / "export", recipe).conversion), stored(run, SHADOW))
    assert convert(run / "export", out, recipe).verdict == "passed"


def test_a_checkpoint_without_shadows_is_refused(tf1_checkpoint):
    with pytest.raises(SourceError, match="holds no moving average"):
        inspect(tf1_checkpoint("bert"), EMA)


@pytest.mark.parametrize(("weights", "name"), [(None, STORED), ("ema", SHADOW)])
def test_each_step_counts_once(run, weights, name):
    copy_step(run, 1000, run / "best")

    conversion = plan_conversion(run, Recipe(average=True, weights=weights))

    mean = sum(stored(run, name, step) for step in (1100, 1000, 900)) / 3
    assert np.array_equal(converted(conversion), mean)
    assert "model.ckpt-900 (update 900), model.ckpt-1000 (" in " ".join(conversion.notes)
    assert "best repeats model.ckpt-1000, which counts once." in conversion.notes
    assert "steps of one run: models that were trained apart" in " ".join(conversion.unproved)


def test_the_mean_of_moving_averages_is_proved_by_the_graph(run, out):
    copy_step(run, 1000, run / "best")

    manifest = convert(run, out, Recipe(average=True, weights="ema"))

    assert manifest.verdict == "passed"
    assert manifest.parity.reference.startswith("the checkpoint's own graph")


@pytest.mark.parametrize(
    ("recipe", "fault"),
    [
        (EMA, (Step, "with_moving_average", lambda step: step.tensors)),
        (AVERAGE, (Run, "steps", property(lambda run: run.saved[:2]))),
    ],
)
def test_a_converter_that_takes_other_weights_fails(run, out, monkeypatch, recipe, fault):
    monkeypatch.setattr(*fault)

    with pytest.raises(ParityError):
        convert(run, out, recipe)


def test_a_step_of_another_run_is_refused(forged, run):
    (run / "checkpoint").unlink()
    with pytest.raises(SourceError, match=r"(?s)several checkpoints.*--average"):
        inspect(run)
    copy_step(forged("tf1_run") / "other-seed", 1200, run / "model.ckpt-1200")

    with pytest.raises(SourceError, match=r"ckpt-1100 and .*ckpt-1200 .* weights are unrelated"):
        inspect(run, AVERAGE)
