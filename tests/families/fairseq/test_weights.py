"""`--weights ema` and `--average`."""

import shutil
import tracemalloc

import pytest
import torch

from hubport import ParityError, Recipe, SourceError, UsageError, convert, inspect
from hubport.conversion.companions import Companions
from hubport.conversion.draft import Draft
from hubport.registry import plan_conversion
from hubport.sources.weights import ChosenWeights, Step
from hubport.sources.weights.run import Run

STORED = "encoder.sentence_encoder.layers.1.fc1.weight"
CONVERTED = "roberta.encoder.layer.1.intermediate.dense.weight"
AVERAGE, EMA = Recipe(average=True), Recipe(weights="ema")


@pytest.fixture
def runs(forged):
    return forged("fairseq_run")


@pytest.fixture
def run(runs, tmp_path):
    return shutil.copytree(runs / "run", tmp_path / "run")


def load(path):
    return torch.load(path, weights_only=False)


def rewrite(paths, change):
    for path in paths:
        state = {k: v for k, v in load(path).items() if k != "task_state"}
        change(state)
        torch.save(state, path)


def planned(source, recipe):
    conversion = plan_conversion(source, recipe)
    return torch.tensor(conversion.plan.targets[CONVERTED].read()), " ".join(conversion.notes)


def test_the_moving_average_is_taken_only_if_asked_for(run):
    state = load(path := run / "checkpoint3.pt")

    (plain, hint), (averaged, note) = planned(path, Recipe()), planned(path, EMA)

    assert plain.equal(state["model"][STORED])
    assert averaged.equal(state["extra_state"]["ema"][STORED])
    assert not averaged.equal(plain)
    assert "--weights ema takes it" in hint
    assert "are their moving average" in note
    assert "takes it" not in note


def test_a_moving_average_in_half_precision_gets_its_digits_back(runs, out):
    extra = load(runs / "half/checkpoint1.pt")["extra_state"]
    exact = extra["ema_fp32_params"][STORED]

    assert not exact.equal(extra["ema"][STORED].float())
    assert planned(runs / "half", EMA)[0].equal(exact)
    assert convert(runs / "half", out, EMA).verdict == "passed"


def test_a_step_without_a_moving_average_is_refused(run):
    rewrite([run / "checkpoint1.pt"], lambda state: state["extra_state"].pop("ema"))

    for source, average in ((run / "checkpoint1.pt", False), (run, True)):
        with pytest.raises(SourceError, match=r"checkpoint1\.pt holds no moving average"):
            inspect(source, Recipe(weights="ema", average=average))


def test_each_step_counts_once(run):
    first, second, third = (load(run / f"checkpoint{n}.pt")["model"][STORED] for n in (1, 2, 3))

    mean, notes = planned(run, AVERAGE)

    assert mean.equal((third + second + first) / 3)
    assert "checkpoint1.pt (update 100), checkpoint2.pt (update 200), checkpoint3.pt (" in notes
    assert "checkpoint_best.pt repeats checkpoint2.pt" in notes
    assert "checkpoint_last.pt repeats checkpoint3.pt" in notes


def test_the_best_step_counts_where_no_other_file_has_it(run):
    expected, _ = planned(run, AVERAGE)
    (run / "checkpoint2.pt").unlink()

    assert planned(run, AVERAGE)[0].equal(expected)


def test_the_mean_of_moving_averages_is_proved(run, out):
    steps = [load(run / f"checkpoint{n}.pt")["extra_state"]["ema"][STORED] for n in (3, 2, 1)]
    both = Recipe(average=True, weights="ema")

    manifest = convert(run, out, both)

    assert planned(run, both)[0].equal(sum(steps) / 3)
    assert manifest.verdict == "passed"
    assert manifest.model.flags == {"average": True, "weights": "ema"}
    assert {path.name for path in run.glob("*.pt")} <= manifest.sources.keys()
    assert "checkpoint1.pt (update 100)" in (out / "README.md").read_text().replace("\\", "")


def test_a_converter_that_ignores_the_moving_average_fails(run, out, monkeypatch):
    monkeypatch.setattr(Step, "with_moving_average", lambda step: step.tensors)

    with pytest.raises(ParityError):
        convert(run / "checkpoint3.pt", out, EMA)


def test_a_converter_that_counts_a_step_twice_fails(run, out, monkeypatch):
    monkeypatch.setattr(Run, "steps", property(lambda run: run.saved[1:]))

    with pytest.raises(ParityError):
        convert(run, out, AVERAGE)


def strip(state):
    del state["optimizer_history"], state["extra_state"], state["cfg"]["common"]
    del state["cfg"]["model"].seed


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda _: None, "their seed is 1 and 2"),
        (strip, "their weights are unrelated"),
    ],
)
def test_an_ensemble_is_refused(runs, tmp_path, change, reason):
    members = [
        shutil.copy(runs / "run/checkpoint1.pt", tmp_path / "model1.pt"),
        shutil.copy(runs / "other-seed/checkpoint2.pt", tmp_path / "model2.pt"),
    ]
    rewrite(members, change)

    with pytest.raises(SourceError, match=f"not steps of one run.*{reason}"):
        inspect(tmp_path, AVERAGE)
    with pytest.raises(SourceError, match="several checkpoints") as refusal:
        inspect(tmp_path)
    assert "--average" not in refusal.value.hint


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda state: state["model"][STORED].add_(0.01), "both record update 300"),
        (lambda state: state["cfg"]["checkpoint"].update(save_dir="x"), "their save_dir"),
        (lambda state: state["model"].pop(STORED), f"such as {STORED}"),
    ],
)
def test_a_stranger_with_related_weights_is_refused(run, change, reason):
    rewrite([run / "checkpoint_last.pt"], change)

    with pytest.raises(SourceError, match=f"not steps of one run.*{reason}"):
        inspect(run, AVERAGE)


def test_steps_without_a_record_are_told_by_their_weights(run):
    expected, _ = planned(run, AVERAGE)
    rewrite(run.glob("*.pt"), strip)

    assert planned(run, AVERAGE)[0].equal(expected)
    assert "not all record a step" in " ".join(inspect(run, AVERAGE).unproved)


def test_the_refusal_of_several_checkpoints_names_the_flag(run):
    with pytest.raises(SourceError, match=r"(?s)several checkpoints.*--average"):
        inspect(run)


def test_one_step_has_no_mean(run):
    for name in ("1", "2", "_best"):
        (run / f"checkpoint{name}.pt").unlink()

    for source in (run, run / "checkpoint3.pt"):
        with pytest.raises(SourceError, match=r"holds only checkpoint3\.pt"):
            inspect(source, AVERAGE)


def test_another_kind_of_file_has_no_mean(run):
    torch.save({"weight": torch.ones(2)}, run / "probe.pt")

    with pytest.raises(UsageError, match=r"--average does not apply to probe\.pt"):
        inspect(run, AVERAGE)


def test_the_mean_is_streamed(run):
    table = torch.randn(16384, 512)  # 32 MiB
    for name in ("_best", "_last"):
        (run / f"checkpoint{name}.pt").unlink()
    rewrite(run.glob("*.pt"), lambda state: state["model"].update(table=table))
    draft = Draft(AVERAGE, Companions(run / "checkpoint3.pt", run))

    tracemalloc.start()
    mean = ChosenWeights.of(Step.read(run / "checkpoint3.pt"), draft).tensors()["table"]
    rows = sum(map(len, mean.blocks()))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()

    assert rows == len(table)
    assert peak < table.nbytes / 2
