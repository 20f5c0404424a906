"""Each kind of RoBERTa checkpoint, made by fairseq and verified against it."""

import json
import re
import shutil

import pytest
import torch
from transformers import AutoModelForMaskedLM, AutoTokenizer

from hubport import Recipe, SourceError, UsageError, convert, inspect
from hubport.testing import SAMPLE, check_family
from tests.families.fairseq.support import assert_keeps_the_save_dir_back

UNVERIFIED = Recipe(verify=False)
TOPICS = {"0": "sport", "1": "art", "2": "news"}


def config_of(folder):
    return json.loads((folder / "config.json").read_text())


@pytest.mark.parametrize(
    ("name", "options", "architecture", "config"),
    [
        ("xlmr", {}, "XLMRobertaForMaskedLM", {"max_position_embeddings": 66}),
        ("headless", {}, "XLMRobertaModel", {}),
        ("untied", {}, "XLMRobertaForMaskedLM", {"tie_word_embeddings": False}),
        ("pre-norm", {}, "XLMRobertaXLForMaskedLM", {}),
        ("pre-norm-embedding-norm", {}, "RobertaPreLayerNormForMaskedLM", {}),
        ("sinusoids", {"dtype": "float16"}, "XLMRobertaForMaskedLM", {}),
        ("no-positions", {"tokenizer": ["none"]}, "RobertaForMaskedLM", {}),
        ("relu", {"task": "feature-extraction"}, "XLMRobertaModel", {"hidden_act": "relu"}),
        (
            "classifier",
            {},
            "RobertaForSequenceClassification",
            {"id2label": TOPICS, "hidden_act": "gelu_new"},
        ),
        ("regression", {}, "XLMRobertaForSequenceClassification", {"problem_type": "regression"}),
        (
            "two-heads",
            {"part": "polarity", "labels": ["bad", "good"]},
            "XLMRobertaForSequenceClassification",
            {"id2label": {"0": "bad", "1": "good"}},
        ),
    ],
)
def test_matches_fairseq(roberta, tmp_path, name, options, architecture, config):
    mutants = SAMPLE if name in ("xlmr", "classifier") else 0

    checked = check_family(roberta / name, tmp_path, Recipe(**options), mutants=mutants)

    assert config_of(checked.folder).items() >= {"architectures": [architecture], **config}.items()
    assert re.search(r"tensor\(|'score'", checked.printed)
    assert_keeps_the_save_dir_back(checked.folder)


def test_a_piece_that_the_dictionary_lacks_acts_as_unk_and_is_never_predicted(roberta, out):
    convert(roberta / "xlmr", out, UNVERIFIED)
    tokenizer, model = AutoTokenizer.from_pretrained(out), AutoModelForMaskedLM.from_pretrained(out)
    first_alias = tokenizer.mask_token_id + 1

    ids = tokenizer("Η Αθήνα", return_tensors="pt").input_ids
    logits = model(ids).logits

    assert (ids >= first_alias).any()
    assert torch.equal(logits, model(ids.masked_fill(ids >= first_alias, 3)).logits)
    assert logits.softmax(-1)[..., first_alias:].sum() == 0


def test_the_labels_of_one_head_are_not_given_to_another(roberta):
    model = inspect(roberta / "two-heads", Recipe(part="polarity"))

    assert model.assumed["id2label"] == {"0": "LABEL_0", "1": "LABEL_1"}


@pytest.mark.parametrize(
    ("name", "options", "causes"),
    [
        ("relu", {}, ["relu", "--task feature-extraction"]),
        ("inexpressible", {}, ["quant_noise_pq", "no_scale_embedding", "relu", "inner dimension"]),
        ("spectral", {}, ["spectral_norm_classification_head"]),
        ("two-heads", {}, ["--part", "topics", "polarity"]),
        ("two-heads", {"part": "topic"}, ["no head named 'topic'"]),
        ("xlmr", {"task": "text-classification"}, ["no classification head"]),
        ("xlmr", {"task": "translation"}, ["translation", "fill-mask"]),
        ("headless", {"task": "fill-mask"}, ["missing", "encoder.lm_head.dense.weight"]),
        ("classifier", {"labels": ["a", "b"]}, ["3 outputs", "2 labels"]),
        ("classifier", {"labels": ["art", "news", "sport"]}, ["another order"]),
        ("xlmr", {"set": {"hidden_size": 64}}, ["hidden_size=64 contradicts"]),
        ("xlmr", {"set": {"num_attention_heads": 5}}, ["5 attention heads"]),
    ],
)
def test_refuses_with_every_cause(roberta, out, name, options, causes):
    with pytest.raises(SourceError) as refusal:
        convert(roberta / name, out, Recipe(**options))

    assert [cause for cause in causes if cause not in str(refusal.value)] == []
    assert not out.exists()


@pytest.mark.parametrize("options", [{"labels": ["a", "b"]}, {"part": "x", "task": "fill-mask"}])
def test_an_option_that_would_do_nothing_is_an_error(roberta, options):
    with pytest.raises(UsageError, match=f"--{next(iter(options))}"):
        inspect(roberta / "xlmr", Recipe(**options))


@pytest.mark.parametrize(
    ("name", "lost", "cause"),
    [
        ("xlmr", "dict.txt", "dict.txt is not beside"),
        ("xlmr", "sentencepiece.bpe.model", "SentencePiece pieces"),
        ("classifier", "encoder.json", "encoder.json is not beside"),
        ("classifier", "vocab.bpe", "vocab.bpe is not beside"),
    ],
)
def test_a_missing_vocabulary_file_is_named_and_can_be_supplied(
    roberta, tmp_path, name, lost, cause
):
    source = shutil.copytree(roberta / name, tmp_path / "source")
    elsewhere = (source / lost).rename(tmp_path / lost)

    with pytest.raises(SourceError, match=cause):
        inspect(source)
    assert inspect(source, Recipe(tokenizer=[str(elsewhere)])).has_tokenizer


def test_a_small_bpe_without_its_files_is_not_taken_for_gpt2s(roberta, tmp_path):
    source = tmp_path / "source"
    shutil.copytree(
        roberta / "classifier", source, ignore=shutil.ignore_patterns("*.json", "*.bpe")
    )

    with pytest.raises(SourceError, match="byte-level BPE"):
        inspect(source)


def test_another_models_dictionary_is_refused(roberta):
    with pytest.raises(SourceError, match=r"embedding has \d+ rows"):
        inspect(roberta / "xlmr", Recipe(tokenizer=[str(roberta / "aligned")]))


def test_a_tokenizer_file_that_would_be_ignored_is_an_error(roberta, tmp_path):
    (given := tmp_path / "pieces.bin").write_bytes(b"no vocabulary of any kind")

    with pytest.raises(UsageError, match=r"pieces\.bin"):
        inspect(roberta / "xlmr", Recipe(tokenizer=[str(given)]))


def test_a_folder_that_would_lack_a_tensor_is_refused_without_verifying(roberta, out):
    recipe = Recipe(verify=False, set={"tie_word_embeddings": False})

    with pytest.raises(SourceError, match=r"nothing fills lm_head\.decoder\.weight"):
        convert(roberta / "xlmr", out, recipe)
    assert not out.exists()
