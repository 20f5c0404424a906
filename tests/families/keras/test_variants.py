"""Models that people build around an encoder, and files that are not in transformers' layout."""

import json
import shutil

import h5py
import numpy as np
import pytest
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors, trainers
from transformers import AutoTokenizer

from benchmarks.keras_sweep import sweep
from hubport import Recipe, SourceError, convert, inspect
from tests.families.keras.test_objects import dropped_by
from tests.tampering import editing_json
from tests.tokenization.support import ENGLISH

ENCODER = Recipe(task="feature-extraction")
BY_TASK = "another head, left out by --task"


@pytest.fixture(scope="session")
def variants(forged):
    return forged("keras_variants")


@pytest.mark.parametrize(
    ("name", "recipe", "architecture", "labels"),
    [
        ("takes-uncased-text", Recipe(), "BertForSequenceClassification", 3),
        ("takes-cased-text", ENCODER, "BertModel", 0),
        ("own-pooler", Recipe(), "BertForSequenceClassification", 2),
        ("parallel", Recipe(part="topic"), "BertForSequenceClassification", 4),
        ("garden-own-pooler", Recipe(), "BertForSequenceClassification", 3),
        (
            "towers",
            Recipe(part="generator", set={"num_attention_heads": 2}),
            "ElectraForMaskedLM",
            0,
        ),
        ("wrapped", ENCODER, "ElectraModel", 0),
    ],
)
def test_each_kind_passes(variants, out, name, recipe, architecture, labels):
    manifest = convert(variants / name, out, recipe)
    config = json.loads((out / "config.json").read_bytes())

    assert (manifest.verdict, manifest.model.architecture) == ("passed", architecture)
    assert len(config.get("id2label", ())) == labels
    assert (config.get("problem_type") == "multi_label_classification") == (name == "own-pooler")


def test_a_preprocessing_layer_folds_ligatures(variants, out):
    convert(variants / "takes-uncased-text", out, Recipe(verify=False))

    assert AutoTokenizer.from_pretrained(out).tokenize("Oﬀ ß") == ["of", "##f", "s", "##s"]


@pytest.mark.parametrize(
    ("name", "recipe", "cause"),
    [
        ("hidden", Recipe(), r"hidden layers \(hidden\) before last.*--task feature-extraction"),
        ("parallel", Recipe(), "2 heads .*--part: topic, mood"),
        ("parallel", Recipe(part="age"), "no part named 'age'"),
        ("towers", Recipe(), "2 models .*--part: discriminator, generator"),
        ("towers", Recipe(part="generator"), "--set num_attention_heads=N: 2 if"),
        ("garden-adapter", ENCODER, "no place for: adapter/bias, adapter/kernel "),
        ("wrapped", Recipe(), "adds sentiment to a model of transformers .*feature-extraction"),
        ("plain/whole.h5", Recipe(), r"^whole.h5 is a Keras model of its own design \(first, sec"),
        ("plain/weights.h5", Recipe(), "^weights.h5 is a Keras model of its own design"),
        ("plain/model.keras", Recipe(), "^model.keras is a Keras archive"),
        ("plain/model.weights.h5", Recipe(), "^model.weights.h5 is a Keras weights file"),
    ],
)
def test_refusals_name_their_cause(variants, name, recipe, cause):
    with pytest.raises(SourceError, match=cause):
        inspect(variants / name, recipe)


def test_a_table_is_filled_from_the_assets_only(variants, tmp_path, out):
    source = shutil.copytree(variants / "takes-uncased-text", tmp_path / "in")
    shutil.copy(source / "assets/vocab.txt", source / "ab.txt")
    graph = source / "saved_model.pb"
    graph.write_bytes(graph.read_bytes().replace(b"vocab.txt", b"../ab.txt"))

    with pytest.raises(SourceError, match="a file that may be none of its assets"):
        convert(source, out)


def test_a_config_does_not_make_a_plain_model_one_of_transformers(variants, tmp_path):
    for path in ("plain/weights.h5", "wrapped/config.json"):
        shutil.copy(variants / path, tmp_path)

    with pytest.raises(SourceError, match="a Keras model of its own design"):
        inspect(tmp_path)


def test_an_added_layer_is_not_taken_for_the_classes_own_head(variants, tmp_path):
    source = shutil.copytree(variants / "wrapped", tmp_path / "in")
    with h5py.File(source / "model.h5", "r+") as file:
        file.move("model_weights/sentiment/sentiment", "model_weights/sentiment/classifier")

    with pytest.raises(SourceError, match="adds sentiment to a model of transformers"):
        inspect(source, Recipe(task="token-classification"))


def test_a_part_drops_the_other_tower_and_may_have_its_own_config(variants, tmp_path):
    source = shutil.copytree(variants / "towers", tmp_path / "in")
    with editing_json(shutil.copy(source / "config.json", source / "generator.json")) as config:
        config.update(hidden_size=8, intermediate_size=16, num_attention_heads=1)
    first, second = (inspect(source, Recipe(part=p)) for p in ("discriminator", "generator"))

    assert [each.config["num_attention_heads"].value for each in (first, second)] == [4, 1]
    assert "the generator, left out by --part" in dropped_by(first)
    assert "the discriminator, left out by --part" in dropped_by(second)


def test_a_task_drops_unknown_heads(variants, made):
    assert dropped_by(inspect(variants / "hidden", ENCODER))[BY_TASK] == 4
    classifier = inspect(made / "stranger", Recipe(task="text-classification"))

    assert dropped_by(classifier)[BY_TASK] == 1
    assert "trained to work without crf" in " ".join(classifier.unproved)


@pytest.mark.parametrize(
    ("dataset", "is_dropped"),
    [
        ("crf/tf_bert_for_pre_training/crf/transitions:0", True),
        ("bert/tf_bert_for_pre_training/bert/encoder/layer_._0/adapter/kernel:0", False),
        ("bert/tf_bert_for_pre_training/bert/prompt/embeddings:0", False),
        ("bert/adapter/kernel:0", False),
    ],
)
def test_a_task_drops_nothing_inside_the_encoder(forged, tmp_path, dataset, is_dropped):
    source = shutil.copytree(forged("keras_dozen") / "bert", tmp_path / "in")
    with h5py.File(source / "tf_model.h5", "r+") as file:
        file[dataset] = np.ones((2, 2), np.float32)

    if is_dropped:
        assert dropped_by(inspect(source, ENCODER))[BY_TASK] == 1
    with pytest.raises(SourceError, match="no place for"):
        inspect(source, Recipe() if is_dropped else ENCODER)


def with_byte_pairs(source, folder, **stated):
    tokenizer = Tokenizer(models.BPE(unk_token="<unk>"))
    tokenizer.pre_tokenizer, tokenizer.decoder = pre_tokenizers.Metaspace(), decoders.Metaspace()
    special = ["<s>", "<pad>", "</s>", "<unk>", "<mask>"]
    trainer = trainers.BpeTrainer(vocab_size=120, limit_alphabet=60, special_tokens=special)
    tokenizer.train_from_iterator(ENGLISH, trainer)
    tokenizer.post_processor = processors.RobertaProcessing(("</s>", 2), ("<s>", 0))
    tokenizer.save(str(shutil.copytree(source, folder) / "tokenizer.json"))
    (folder / "tokenizer_config.json").write_text(json.dumps(stated))
    return folder


def test_a_tokenizer_unlike_its_class_keeps_the_ids_of_version_4(forged, tmp_path):
    cases = {
        "default mask": {"tokenizer_class": "RobertaTokenizer"},
        "stated mask": {"tokenizer_class": "RobertaTokenizer", "mask_token": "<mask>"},
        "another model": {"tokenizer_class": "CamembertTokenizer"},
    }
    sources = {
        name: with_byte_pairs(forged("keras_dozen") / "bert", tmp_path / "in" / name, **stated)
        for name, stated in cases.items()
    }
    results = sweep(sources, tmp_path)

    assert {name: r.detail for name, r in results.items() if r.verdict != "passed"} == {}
