"""The check can fail: each fault that conversions are known for is caught, and located."""

import json
import shutil

import pytest
import torch

from hubport import Recipe, convert, verify
from hubport.pipeline.planning import plan
from hubport.pipeline.proving import run_original
from hubport.progress import SILENT
from tests.tampering import editing_json, editing_weights

pytestmark = pytest.mark.xdist_group("planted faults")

WORDS = "roberta.embeddings.word_embeddings.weight"
SECOND = "roberta.encoder.layer.1"


def swap_query_and_key(folder):
    with editing_weights(folder) as tensors:
        query, key = (f"{SECOND}.attention.self.{name}.weight" for name in ("query", "key"))
        tensors[query], tensors[key] = tensors[key], tensors[query]


def zero_a_bias(folder):
    with editing_weights(folder) as tensors:
        tensors[f"{SECOND}.output.dense.bias"].zero_()


def zero_the_heads_bias(folder):
    with editing_weights(folder) as tensors:
        tensors["lm_head.dense.bias"].zero_()


def lose_a_tensor(folder):
    with editing_weights(folder) as tensors:
        del tensors[f"{SECOND}.intermediate.dense.bias"]


def spoil_the_last_position(folder):
    with editing_weights(folder) as tensors:
        tensors["roberta.embeddings.position_embeddings.weight"][-1].zero_()


def plant_a_nan(folder):
    with editing_weights(folder) as tensors:
        tensors[f"{SECOND}.output.dense.bias"][0] = float("nan")


def let_an_alias_win(folder):
    with editing_weights(folder) as tensors:
        tensors["lm_head.bias"][-1] = 100


def shift_ids_by_one(folder):
    with editing_json(folder / "tokenizer.json") as tokenizer:
        pieces = tokenizer["model"]["vocab"]
        pieces.insert(4, pieces.pop())


def lose_the_tokenizer(folder):
    for path in folder.glob("tokenizer*"):
        path.unlink()


def changing(name, **values):
    def change(folder):
        with editing_json(folder / name) as content:
            content.update(values)

    return change


def zero_an_unprobed_row(folder):
    with editing_weights(folder) as tensors:
        tensors[WORDS][json.loads((folder / "config.json").read_bytes())["vocab_size"] - 1].zero_()


def let_an_alias_take_a_share(folder):
    with editing_weights(folder) as tensors:
        tensors["lm_head.bias"][-1] = -5


@pytest.fixture(scope="module")
def converted(roberta, tmp_path_factory):
    folder = tmp_path_factory.mktemp("converted")
    convert(roberta / "xlmr", folder, Recipe(verify=False))
    return folder


@pytest.fixture(scope="module")
def original(roberta):
    with run_original(plan(roberta / "xlmr", Recipe()), SILENT) as original:
        yield original


def test_the_folder_passes_without_a_fault(roberta, converted):
    report = verify(converted, roberta / "xlmr").report

    assert report.verdict == "passed"
    measured = [check.name for check in report.checks if check.tolerance]
    assert measured[:4] == ["embeddings", "layer 1", "layer 2", "logits"]
    assert report.coverage["positions"] == 64
    assert report.coverage["embedding rows"] == 121 + 66


@pytest.mark.parametrize(
    ("plant", "first_failure", "finding"),
    [
        (swap_query_and_key, "layer 2", "largest difference"),
        (changing("config.json", hidden_act="gelu_new"), "layer 1", "largest difference"),
        (changing("config.json", layer_norm_eps=1e-6), "embeddings", "largest difference"),
        (zero_a_bias, "layer 2", "largest difference"),
        (zero_the_heads_bias, "logits", "largest difference"),
        (lose_a_tensor, "weights", "intermediate.dense.bias"),
        (spoil_the_last_position, "embeddings", "largest difference"),
        (plant_a_nan, "layer 2", "NaN"),
        (let_an_alias_win, "outputs", "alias"),
        (shift_ids_by_one, "token ids", "the first to differ is '"),
        (lose_the_tokenizer, "token ids", ""),
        (zero_an_unprobed_row, "embedding tables", "no copy of the unknown token's"),
        (let_an_alias_take_a_share, "outputs", "neither barred nor equal"),
        (changing("config.json", dtype="bfloat16"), "dtype", "--dtype did not ask for"),
        (changing("config.json", hidden_dropout_prob=0.9), "config", "hidden_dropout_prob is 0.9"),
        (changing("config.json", return_dict=False), "config", "return_dict = False"),
        (changing("config.json", eos_token_id=0), "config", "eos_token_id is 0"),
        (
            changing("config.json", architectures=["XLMRobertaForTokenClassification"]),
            "weights",
            "would fill classifier.bias at random",
        ),
    ],
)
def test_a_fault_fails(original, converted, out, plant, first_failure, finding):
    plant(shutil.copytree(converted, out))

    report = original.judge(out)

    assert report.verdict == "failed"
    assert report.first_failure.name == first_failure
    assert finding in report.first_failure.finding


@pytest.mark.parametrize(
    ("setting", "layer"),
    [({"padding_side": "left"}, "embeddings"), ({"model_input_names": ["input_ids"]}, "layer 1")],
)
def test_the_model_gets_only_what_the_tokenizer_returns(original, converted, out, setting, layer):
    changing("tokenizer_config.json", **setting)(shutil.copytree(converted, out))

    failed = [check.name for check in original.judge(out).checks if not check.passed]

    assert failed[:2] == ["tokenizer config", layer]


def test_a_setting_that_the_original_lacks_is_listed(original, converted, out):
    changing("config.json", initializer_range=5.0)(shutil.copytree(converted, out))

    assert "initializer_range = 5.0" in original.summary(original.judge(out)).unproved[-1]


def test_a_unit_that_no_probe_activates_is_compared(roberta, tmp_path, out):
    source = shutil.copytree(roberta / "relu", tmp_path / "source")
    saved = torch.load(source / "model.pt", weights_only=False)
    saved["model"]["encoder.sentence_encoder.layers.1.fc1.bias"][7] = -100
    torch.save(saved, source / "model.pt")
    convert(source, out, Recipe(task="feature-extraction", verify=False))
    with editing_weights(out) as tensors:
        tensors["encoder.layer.1.intermediate.dense.weight"][7].neg_()

    assert "layers.1.fc1.weight" in verify(out, source).report.first_failure.finding


def test_labels_in_the_wrong_order_fail(roberta, out):
    convert(roberta / "classifier", out, Recipe(verify=False))
    changing("config.json", id2label={"0": "art", "1": "sport", "2": "news"})(out)

    assert verify(out, roberta / "classifier").report.first_failure.name == "labels"


def test_a_classifier_that_would_train_for_another_problem_fails(roberta, out):
    convert(roberta / "classifier", out, Recipe(verify=False))
    changing("config.json", problem_type="multi_label_classification")(out)

    assert "problem_type" in verify(out, roberta / "classifier").report.first_failure.finding


def test_the_folders_own_manifest_cannot_switch_the_tokenizer_check_off(roberta, converted, out):
    shift_ids_by_one(shutil.copytree(converted, out))
    with editing_json(out / "hubport.json") as manifest:
        manifest["model"]["has_tokenizer"] = False

    assert verify(out, roberta / "xlmr").report.first_failure.name == "token ids"
