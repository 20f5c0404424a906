"""SavedModels and object checkpoints that TensorFlow made, verified against TensorFlow."""

import json
import shutil

import pytest

from hubport import Recipe, SourceError, convert, inspect, verify
from hubport.testing import SAMPLE, check_family
from tests.families.keras.test_objects import dropped_by
from tests.tampering import editing_json, editing_weights


@pytest.mark.parametrize(
    ("name", "architecture", "reference"),
    [
        ("adam", "BertForSequenceClassification", "TFBertForSequenceClassification"),
        ("hub", "BertModel", "the SavedModel itself"),
        ("hub-legacy", "BertModel", "the SavedModel itself"),
        ("saved-tagger", "BertForTokenClassification", "the SavedModel itself"),
    ],
)
def test_each_kind_passes_against_its_reference(made, tmp_path, name, architecture, reference):
    manifest = check_family(made / name, tmp_path, mutants=SAMPLE if name == "hub" else 0).manifest

    assert manifest.model.architecture == architecture
    assert reference in manifest.parity.reference


def test_a_tagger_is_what_the_user_says_and_that_is_unproved(made, out):
    manifest = convert(made / "garden-tagger", out, Recipe(task="token-classification"))
    doubts = " ".join(manifest.model.unproved)

    assert (manifest.verdict, manifest.model.architecture) == (
        "passed",
        "BertForTokenClassification",
    )
    assert "hubport's own forward pass" in manifest.parity.reference
    assert "labels each token" in doubts
    assert "hidden_act" in doubts
    assert "num_attention_heads" not in doubts


@pytest.mark.parametrize(
    ("name", "task"),
    [
        ("saved-classifier", "text-classification"),
        ("saved-tagger", "token-classification"),
        ("saved-spans", "question-answering"),
        ("garden-classifier", "text-classification"),
    ],
)
def test_a_graph_or_a_name_settles_the_kind_of_head(made, name, task):
    other = "token-classification" if task == "question-answering" else "question-answering"

    assert inspect(made / name).task == task
    with pytest.raises(SourceError, match=f"--task is one of {task}, feature-extraction"):
        inspect(made / name, Recipe(task=other))


def test_a_planted_fault_is_located(made, out):
    convert(made / "hub", out, Recipe(verify=False))
    with editing_weights(out) as tensors:
        query, key = (f"encoder.layer.1.attention.self.{part}.weight" for part in ("query", "key"))
        tensors[query], tensors[key] = tensors[key], tensors[query]

    with editing_json(out / "config.json") as config:
        config["layer_norm_eps"] = 1e-11  # too small a change for any output to show
    report = verify(out, made / "hub").report

    assert report.first_failure.name == "layer 2"
    assert "config" in [check.name for check in report.checks if not check.passed]


def test_a_saved_model_that_does_more_than_compute_is_not_run(made, out):
    with pytest.raises(SourceError, match="needs PrintV2"):
        convert(made / "hub-impure", out)
    assert not out.exists()


@pytest.mark.parametrize(
    ("name", "activation", "epsilon", "origin"),
    [
        ("hub", "gelu_new", 1e-12, "graph"),
        ("hub-legacy", "gelu", 1e-3, "graph"),
        ("garden-classifier", "gelu_new", 1e-12, "assumed"),
    ],
)
def test_the_config_comes_from_shapes_and_the_graph(made, name, activation, epsilon, origin):
    config = {key: (one.value, one.origin) for key, one in inspect(made / name).config.items()}

    assert config["num_attention_heads"] == (2, "shape")
    assert config["hidden_act"] == (activation, origin)
    assert config["layer_norm_eps"] == (epsilon, origin)


@pytest.mark.parametrize(("name", "lower_case"), [("hub-legacy", False), ("hub", True)])
def test_the_models_own_casing_wins_over_its_vocabulary(made, out, name, lower_case):
    convert(made / name / "saved_model.pb", out, Recipe(verify=False))

    assert json.loads((out / "tokenizer_config.json").read_text())["do_lower_case"] is lower_case


def test_the_task_settles_a_head_with_two_outputs(made):
    summary = inspect(made / "garden-two-outputs", Recipe(task="question-answering"))

    assert summary.architecture == "BertForQuestionAnswering"
    assert dropped_by(summary)["pooler, unused in question-answering"] == 2


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("twins", "holds 2 models .*--part: student, teacher"),
        ("stranger", "no place for: crf/transitions"),
        ("hub-pre-norm", "normalise first"),
        ("garden-tagger", r"--task text-classification or --task token-classification\)"),
        ("garden-two-outputs", "--task token-classification or --task question-answering"),
    ],
)
def test_refusals_name_their_cause(made, name, cause):
    with pytest.raises(SourceError, match=cause):
        inspect(made / name)


def test_a_config_file_that_contradicts_the_kernels_is_refused(made, tmp_path):
    source = shutil.copytree(made / "garden-classifier", tmp_path / "source")
    with editing_json(source / "bert_config.json") as config:
        config["num_attention_heads"] = 4

    with pytest.raises(SourceError, match="num_attention_heads is 4, but it is 2"):
        inspect(source)
