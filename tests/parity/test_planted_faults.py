"""The check can fail: each fault that conversions are known for is caught, and located."""

import shutil

import pytest

from hubport import Recipe, convert, verify
from tests.tampering import editing_json, editing_weights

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


@pytest.fixture(scope="module")
def converted(roberta, tmp_path_factory):
    folder = tmp_path_factory.mktemp("converted")
    convert(roberta / "xlmr", folder, Recipe(verify=False))
    return folder


def test_the_folder_passes_without_a_fault(roberta, converted):
    report = verify(converted, roberta / "xlmr").report

    assert report.verdict == "passed"
    names = [check.name for check in report.checks]
    assert names == ["weights", "token ids", "embeddings", "layer 1", "layer 2", "logits"]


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
        (changing("tokenizer_config.json", padding_side="left"), "embeddings", ""),
    ],
)
def test_a_fault_fails(roberta, converted, out, plant, first_failure, finding):
    plant(shutil.copytree(converted, out))

    report = verify(out, roberta / "xlmr").report

    assert report.verdict == "failed"
    assert report.first_failure.name == first_failure
    assert finding in report.first_failure.finding


def test_labels_in_the_wrong_order_fail(roberta, out):
    convert(roberta / "classifier", out, Recipe(verify=False))
    changing("config.json", id2label={"0": "art", "1": "sport", "2": "news"})(out)

    assert verify(out, roberta / "classifier").report.first_failure.name == "labels"


def test_the_folders_own_manifest_cannot_switch_the_tokenizer_check_off(roberta, converted, out):
    shift_ids_by_one(shutil.copytree(converted, out))
    with editing_json(out / "hubport.json") as manifest:
        manifest["model"]["has_tokenizer"] = False

    assert verify(out, roberta / "xlmr").report.first_failure.name == "token ids"
