"""Object checkpoints of any Keras model: what training left in them, and their names."""

import json

import pytest

from hubport import Recipe, convert, inspect


def manifest_of(folder):
    return json.loads((folder / "hubport.json").read_text())


def dropped_by(summary):
    return {group.because: group.count for group in summary.dropped}


@pytest.mark.parametrize("name", ["adam", "legacy-adam"])
def test_training_state_is_dropped_by_rule(made, name):
    dropped = dropped_by(inspect(made / name))

    assert set(dropped) == {"optimizer state", "counter or flag"}
    assert dropped["counter or flag"] == 2


def test_numbered_variables_get_their_names_back(made, tmp_path):
    for name in ("numbered", "legacy-adam"):
        convert(made / name, tmp_path / name, Recipe(verify=False))
    numbered, named = (manifest_of(tmp_path / n)["files"] for n in ("numbered", "legacy-adam"))

    assert numbered["model.safetensors"] == named["model.safetensors"]


@pytest.mark.parametrize(
    ("rename", "is_doubted"),
    [
        ({}, True),
        (
            {"bert_classifier/bert": "tf_mine/tf_bert_model/bert", "bert_classifier": "tf_mine"},
            True,
        ),
        ({"bert_classifier": "tf_bert_for_sequence_classification_1"}, False),
    ],
)
def test_a_head_outside_transformers_own_scope_is_unproved(made, rename, is_doubted):
    model = inspect(made / "adam", Recipe(task="text-classification", rename=rename))

    assert ("a head of one's own" in " ".join(model.unproved)) == is_doubted
