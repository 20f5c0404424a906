"""The loss and the save, against what fairseq recorded, and the card's fine-tuning snippet."""

import shutil
from contextlib import chdir
from dataclasses import replace
from functools import cache
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import Mock

import pytest
import torch
import transformers

from hubport import Recipe, convert, inspect
from hubport.manifest import EVIDENCE_NAME
from hubport.parity import reloading, saving
from hubport.parity.converted import ConvertedModel
from hubport.parity.evidence import Evidence
from hubport.parity.loss import compare_loss
from hubport.parity.reloading import compare_reloaded
from tests.tampering import editing_json, editing_weights, snippets

pytestmark = pytest.mark.xdist_group("training")

REMEDIES = {
    "fsmt": {"aliases", "decoder_inputs", "target_tokenizer"},
    "marian": {"aliases", "save_positions", "target_tokenizer"},
    "m2m100": {"aliases", "bar_outputs_from", "target_tokenizer"},
    "xglm": {"aliases", "bar_outputs_from"},
    "untied": {"aliases"},
}


@pytest.fixture(scope="module")
def source(forged):
    modules = {"untied": "fairseq_roberta", "xglm": "fairseq_language_model"}
    return lambda name: forged(modules.get(name, "fairseq_translation")) / name


@pytest.fixture(scope="module")
def converted(source, tmp_path_factory):
    @cache
    def converted(name):
        folder = tmp_path_factory.mktemp("training") / name
        manifest = convert(source(name), folder)
        evidence = Evidence.read(folder / EVIDENCE_NAME)
        return SimpleNamespace(folder=folder, manifest=manifest, **vars(evidence))

    return converted


@pytest.fixture
def copied(converted, out):
    """Copies a conversion to `out`, and gives a function that runs a stage on what is there."""

    def copied(name):
        made = converted(name)
        shutil.copytree(made.folder, out)
        return lambda stage: stage(ConvertedModel(out, made.target), made.recording)

    return copied


def fine_tuned(folder):
    """The variables of the card's fine-tuning snippet, after it has run in `folder`."""
    _, snippet = snippets((folder / "README.md").read_text())
    with chdir(folder):
        exec(snippet, variables := {})
    return SimpleNamespace(**variables)


def spoil_saving(monkeypatch, owner, file, key, value):
    save = getattr(transformers, owner).save_pretrained

    def save_wrongly(self, folder, **options):
        saved = save(self, folder, **options)
        with editing_json(Path(folder, file)) as content:
            content[key] = value
        return saved

    monkeypatch.setattr(getattr(transformers, owner), "save_pretrained", save_wrongly)


def assert_reloads_as_trained(run, folder):
    before = type(run.model).from_pretrained(folder).state_dict()
    trained = run.model.cpu().state_dict()
    assert any(not torch.equal(tensor, before[name]) for name, tensor in trained.items())
    for saved in ("fine-tuned", "fine-tuned/checkpoint-1"):
        after = type(run.model).from_pretrained(folder / saved).state_dict()
        assert [name for name in trained if not torch.equal(trained[name], after[name])] == []


@pytest.mark.parametrize(
    ("name", "measured"),
    [
        ("fsmt", "does not make its decoder's input"),
        ("marian", "the outputs of MarianMTModel are off by"),
        ("m2m100", "no bias to bar"),
        ("xglm", "no bias to bar"),
    ],
)
def test_a_fault_of_the_class_passes_with_a_remedy_and_is_measured(converted, name, measured):
    manifest = converted(name).manifest

    checks = {check.name: check for check in manifest.parity.checks}
    assert manifest.verdict == "passed"
    assert "with a remedy" in checks["loss"].detail + checks["save and reload"].detail
    assert measured in " ".join(manifest.model.warnings)


def test_an_mbart_that_starts_with_another_symbol_than_it_ends_with_needs_decoder_inputs(
    source, tmp_path, out
):
    folder = shutil.copytree(source("tags-for-eos"), tmp_path / "source")
    state = torch.load(path := folder / "checkpoint_best.pt", weights_only=False)
    state["cfg"]["model"].layernorm_embedding = True
    for name in [name for name in state["model"] if "coder.layer_norm." in name]:
        state["model"][name.replace("layer_norm", "layernorm_embedding")] = state["model"][name]
    torch.save(state, path)

    model = convert(folder, out).model

    assert "decoder_inputs" in model.fine_tuning
    assert "With labels=, MBartForConditionalGeneration gives" in " ".join(model.warnings)
    assert "decoder_inputs" not in inspect(source("mbart")).fine_tuning


def test_two_vocabularies_get_a_class_that_can_bar_the_padding_of_the_smaller(source):
    model = inspect(source("pre-norm"))

    assert model.architecture == "BigBirdPegasusForConditionalGeneration"
    assert "bar_outputs_from" not in model.fine_tuning


@pytest.mark.parametrize("name", REMEDIES)
def test_each_remedy_is_a_warning_without_verifying(source, name):
    model = inspect(source(name))

    assert set(model.fine_tuning) == REMEDIES[name]
    assert sum("fine-tuning snippet" in warning for warning in model.warnings) == len(
        REMEDIES[name]
    )


@pytest.mark.parametrize("name", REMEDIES)
def test_the_cards_snippet_trains_saves_and_reloads(copied, out, name):
    copied(name)

    run = fine_tuned(out)

    first_alias = inspect(out).fine_tuning["aliases"]["first"]
    assert any(max(e.get("labels", e["input_ids"])) >= first_alias for e in run.examples)
    assert 0 < run.trainer.state.log_history[-1]["train_loss"] < 12
    assert_reloads_as_trained(run, out)


@pytest.mark.parametrize("name", ["fsmt", "marian", "m2m100"])
def test_the_cards_snippet_trains_on_fairseqs_loss(converted, copied, out, monkeypatch, name):
    copied(name)
    monkeypatch.setattr(transformers.Trainer, "train", lambda _: None)
    run, recording = fine_tuned(out), converted(name).recording
    [loss] = recording.losses
    inputs = recording.batches[loss.batch].inputs
    examples = [
        {
            "input_ids": inputs["input_ids"][row][inputs["attention_mask"][row] == 1].tolist(),
            "labels": labels[labels >= 0].tolist(),
        }
        for row, labels in zip(loss.rows, loss.labels["labels"], strict=True)
    ]

    value = run.model.cpu().eval()(**run.collate(examples)).loss.item()

    assert value == pytest.approx(loss.value, abs=1e-4)


def test_the_cards_snippet_encodes_targets_as_fairseq(converted, copied, out, monkeypatch):
    copied("m2m100")
    monkeypatch.setattr(transformers.Trainer, "train", lambda _: None)
    run, probes = fine_tuned(out), converted("m2m100").recording.target_probes[:5]

    for probe in probes:
        example = {"input_ids": [2], "labels": run.target_tokenizer(*probe.text).input_ids}
        assert run.collate([example])["labels"][0].tolist() == probe.ids
    assert (out / "fine-tuned/target/tokenizer.json").exists()


def test_the_cards_snippet_never_draws_an_alias(copied, out):
    copied("untied")
    run = fine_tuned(out)
    first_alias = inspect(out).fine_tuning["aliases"]["first"]

    batch = run.collate([{"input_ids": [0, *[5] * 30, 2]}] * 200)

    assert len(batch["input_ids"].unique()) > 20
    assert batch["input_ids"].max() < first_alias


def test_the_cards_snippet_needs_no_tokenizer(source, out):
    convert(source("fsmt"), out, Recipe(verify=False, tokenizer=["none"]))

    assert_reloads_as_trained(fine_tuned(out), out)


@pytest.mark.parametrize("name", ["fsmt", "marian", "m2m100"])
def test_no_remedy_hides_a_wrong_start_token(copied, out, name):
    judge = copied(name)
    with editing_json(out / "config.json") as config:
        config["decoder_start_token_id"] = 5

    findings = judge(compare_loss)

    assert (findings.passed, findings.warnings) == (False, [])


def test_an_alias_that_a_bias_fails_to_bar_fails(copied, out):
    judge = copied("untied")
    with editing_weights(out) as tensors:
        for name in (name for name in tensors if name.endswith(("head.bias", "decoder.bias"))):
            tensors[name].clamp_(min=-3)

    assert not judge(compare_loss).passed


def test_a_class_that_the_source_chose_is_warned_of_if_it_cannot_be_saved(converted, monkeypatch):
    made = converted("xglm")
    model = ConvertedModel(made.folder, made.target)
    monkeypatch.setattr(model.module, "save_pretrained", Mock(side_effect=ValueError("it refuses")))

    findings = compare_reloaded(model, replace(made.recording, is_same_class=True))

    assert findings.passed
    assert "ValueError: it refuses" in findings.warnings[0]
    assert not compare_reloaded(model, made.recording).passed


@pytest.mark.parametrize(
    ("owner", "file", "key", "value"),
    [
        ("PreTrainedModel", "config.json", "dropout", 0.37),
        ("PreTrainedModel", "config.json", "activation_function", "silu"),
        ("PreTrainedModel", "generation_config.json", "max_length", 7),
        ("PreTrainedTokenizerBase", "tokenizer_config.json", "model_max_length", 7),
        ("PreTrainedTokenizerBase", "tokenizer.json", "normalizer", {"type": "Lowercase"}),
    ],
)
def test_a_save_that_changes_something_fails(copied, monkeypatch, owner, file, key, value):
    spoil_saving(monkeypatch, owner, file, key, value)

    assert not copied("xglm")(compare_reloaded).passed


def test_a_large_tokenizer_is_judged_by_its_settings(copied, monkeypatch):
    judge = copied("xglm")
    monkeypatch.setattr(reloading, "LARGE_VOCABULARY", 10)
    assert judge(compare_reloaded).passed

    spoil_saving(monkeypatch, "PreTrainedTokenizerBase", "tokenizer_config.json", "unk_token", "a")

    assert not judge(compare_reloaded).passed


def test_a_save_without_room_is_said_to_be_unchecked(converted, monkeypatch):
    made = converted("xglm")
    model = ConvertedModel(made.folder, made.target)
    monkeypatch.setattr(saving, "SPARE_DISK", 10**18)

    findings = compare_reloaded(model, made.recording)

    [warning] = findings.warnings
    assert findings.checks == []
    assert "not checked" in warning
    assert "disk" in warning
