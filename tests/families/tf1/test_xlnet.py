"""XLNet: its language model against a forward pass, and fine-tuned ones against their graphs."""

import shutil

import pytest
import sentencepiece
from transformers import AutoTokenizer

from hubport import Recipe, convert
from hubport.errors import SourceError
from hubport.testing import check_family

RECUT = {"▁2000,": ["▁2000", ","], "▁1,": ["▁1", ","], "3,": ["3", ","]}
HARMLESS = {
    "Both sides of the cut are kept apart anyway.": [r".*/pretokenizers/3/invert"],
    "Any such value means that there is no limit.": [r".*/(clamp_len|model_max_length)"],
    "It is the length at which generate stops unless told, of which XLNet has none.": [
        "generation_config.json:/max_length"
    ],
}


def test_the_language_model_conforms(tf1_checkpoint, tmp_path):
    checked = check_family(tf1_checkpoint("xlnet"), tmp_path, harmless=HARMLESS)

    assert checked.manifest.model.architecture == "XLNetLMHeadModel"
    assert checked.printed.startswith("The capital of")
    assert any("A comma after" in warning for warning in checked.manifest.warnings)


def test_a_classifier_matches_its_graph(tf1_checkpoint, tmp_path):
    checked = check_family(tf1_checkpoint("xlnet-classifier"), tmp_path, mutants=0)

    assert checked.manifest.parity.reference.startswith("the checkpoint's own graph")


@pytest.mark.parametrize("has_graph", [True, False])
def test_the_options_of_a_run_hold_with_and_without_its_graph(tf1_checkpoint, tmp_path, has_graph):
    options = {"clamp_len": 5, "summary_type": "mean"}
    ignored = shutil.ignore_patterns(*[] if has_graph else ["*.meta"])
    source = shutil.copytree(tf1_checkpoint("xlnet-regression"), tmp_path / "in", ignore=ignored)

    recipe = Recipe(set={} if has_graph else options)
    manifest = check_family(source, tmp_path, recipe, mutants=0).manifest

    expected = {**options, "ff_activation": "relu", "problem_type": "regression"}
    assert {key: manifest.model.config[key].value for key in expected} == expected
    assert any("reads the padding" in warning for warning in manifest.warnings)
    for key in options:
        assert any(key in doubt for doubt in manifest.model.unproved) != has_graph


def test_numbers_lose_their_commas_as_in_the_original(tf1_checkpoint, out):
    source = tf1_checkpoint("xlnet")
    convert(source, out, Recipe(verify=False))
    model = sentencepiece.SentencePieceProcessor(model_file=str(source / "spiece.model"))
    tokenizer = AutoTokenizer.from_pretrained(out)

    assert tokenizer.tokenize("2000, 2023,") == ["▁2000", ",", "▁20", "2", "3", ","]
    for text in (f"{number},{rest}" for number in range(2100) for rest in ("", "000", "5")):
        pieces = model.encode(text, out_type=str)
        expected = [cut for piece in pieces for cut in RECUT.get(piece, [piece])]
        assert tokenizer.tokenize(text) == expected


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("start_logits/dense/kernel", "run_squad.py"),
        ("logits/dense/kernel", "run_race.py"),
        ("model/sequnece_summary/summary_bias", "summary_type=attn"),
    ],
)
def test_a_head_without_a_class_is_refused_with_a_way_through(plan, name, cause):
    def change(tensors):
        return {**tensors, name: tensors["model/classification_mnli/logit/kernel"]}

    with pytest.raises(SourceError, match=cause):
        plan("xlnet-classifier", change=change)

    encoder = plan("xlnet-classifier", change=change, task="feature-extraction")
    assert encoder.settings["architectures"] == ["XLNetModel"]


def test_part_chooses_among_classifiers(plan):
    def change(tensors):
        head = {name: tensor for name, tensor in tensors.items() if "_mnli/" in name}
        return {**tensors, **{name.replace("mnli", "rte"): each for name, each in head.items()}}

    with pytest.raises(SourceError, match="several classifiers"):
        plan("xlnet-classifier", change=change)

    chosen = plan("xlnet-classifier", change=change, part="classification_rte")
    assert chosen.reference.request["head_scope"] == "classification_rte"


def test_a_config_of_another_vocabulary_is_refused(plan):
    with pytest.raises(SourceError, match="vocab_size is 32000"):
        plan("xlnet", files={"xlnet_config.json": {"n_token": 32000}})
