"""What is planned for TF1 checkpoints, and what is refused. TensorFlow only made the files."""

import dataclasses
import json

import numpy as np
import pytest

from hubport import SourceError, UsageError
from hubport.formats.tensor import Tensor

HEADS = {"num_attention_heads": 4}
QUERY = "bert/encoder/layer_1/attention/self/query/kernel"


def renaming(rename):
    return lambda tensors: {rename(name): tensor for name, tensor in tensors.items()}


def adding(shapes):
    random = np.random.default_rng(0)
    added = {name: Tensor.of(random.normal(size=s).astype("f4")) for name, s in shapes.items()}
    return lambda tensors: tensors | added


def recorded(conversion, key):
    return dataclasses.astuple(conversion.settings.recorded[key])


def stored(conversion):
    return {name: tensor.read().tobytes() for name, tensor in conversion.plan.targets.items()}


@pytest.mark.parametrize(
    ("name", "options", "architecture", "task"),
    [
        ("bert", {}, "BertForPreTraining", "fill-mask"),
        ("bert", {"task": "fill-mask"}, "BertForMaskedLM", "fill-mask"),
        ("bert", {"task": "feature-extraction"}, "BertModel", "feature-extraction"),
        ("bert-classifier", {}, "BertForSequenceClassification", "text-classification"),
        ("bert-scoped", {}, "BertForSequenceClassification", "text-classification"),
        ("bert-token-classifier", {}, "BertForTokenClassification", "token-classification"),
        ("bert-squad", {}, "BertForQuestionAnswering", "question-answering"),
        ("bert-bare", {}, "BertModel", "feature-extraction"),
        ("albert-classifier", {}, "AlbertForSequenceClassification", "text-classification"),
        ("electra", {}, "ElectraForPreTraining", "feature-extraction"),
        ("electra", {"task": "feature-extraction"}, "ElectraModel", "feature-extraction"),
        ("electra", {"part": "generator"}, "ElectraForMaskedLM", "fill-mask"),
        ("convbert", {}, "ConvBertModel", "feature-extraction"),
        ("gpt2", {}, "GPT2LMHeadModel", "text-generation"),
    ],
)
def test_the_head_decides_the_class(plan, name, options, architecture, task):
    conversion = plan(name, **options)

    assert (conversion.settings["architectures"], conversion.task) == ([architecture], task)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("bert", HEADS | {"hidden_act": "gelu_new", "layer_norm_eps": 1e-12}),
        ("bert-erf", {"hidden_act": "gelu"}),
        ("bert-loop", HEADS | {"hidden_act": "gelu_new", "layer_norm_eps": 1e-12}),
        ("bert-bare", HEADS),
        ("bert-partitioned", HEADS | {"layer_norm_eps": 1e-12}),
        ("albert", HEADS | {"num_hidden_layers": 3}),
        ("albert-classifier", {"num_hidden_layers": 4}),
        ("electra", HEADS | {"hidden_act": "gelu"}),
        ("gpt2", {"n_head": 4, "activation_function": "gelu_new", "layer_norm_epsilon": 1e-5}),
    ],
)
def test_the_graph_needs_no_config_file(plan, name, expected):
    no_files = dict.fromkeys(("bert_config.json", "albert_config.json", "hparams.json"))
    conversion = plan(name, files=no_files)

    for key, value in expected.items():
        assert recorded(conversion, key) == (value, "graph")
    needed = {key for key, hint in conversion.hints.items() if hint.is_needed}
    assert needed <= {"do_lower_case", "problem_type"}


def test_without_a_graph_the_rest_is_unproved(plan):
    conversion = plan("bert", graph=False)

    assert recorded(conversion, "num_attention_heads") == (4, "checkpoint")
    assert recorded(conversion, "hidden_act") == ("gelu_new", "assumed")
    doubts = " ".join(conversion.doubts())
    assert "hidden_act" in doubts
    assert "layer_norm_eps" in doubts
    assert "num_attention_heads" not in doubts  # the reference reads that in the file
    assert conversion.reference.request["meta"] is None


@pytest.mark.parametrize(
    ("name", "arguments", "cause"),
    [
        ("bert", {"files": {"bert_config.json": {"num_hidden_layers": 3}}}, "is 2 .* the tensors"),
        ("bert", {"files": {"config.json": {"num_attention_heads": 8}}}, "is 4 .* the graph"),
        ("bert", {"files": {"bert_config.json": {"hidden_act": "relu"}}}, "relu, but it is gelu"),
        ("bert", {"files": {"bert_config.json": "{"}}, "bert_config.json.* not JSON"),
        ("bert", {"set": {"num_attention_heads": 5}}, "must divide the width, 32"),
        (
            "bert-no-meta",
            {"files": {"config.json": {"num_attention_heads": 8}}},
            "is 4 according to bert_config.json",
        ),
        (
            "albert",
            {"graph": False, "files": {"albert_config.json": None, "30k-clean.model": None}},
            "(?s)--set num_hidden_layers=N.*--set num_attention_heads=N.*--tokenizer none",
        ),
        ("electra", {"graph": False}, "--set num_attention_heads=N"),
        ("electra", {"files": {"config.json": {"hidden_size": 16}}}, "--part generator"),
        ("electra", {"part": "critic"}, "--part: discriminator, generator"),
        ("bert", {"part": "generator"}, "no part named 'generator'"),
        ("bert", {"task": "question-answering"}, "--task is one of fill-mask, feature-extraction"),
        ("bert", {"labels": ("a", "b")}, "leave --labels out"),
        ("bert-classifier", {"labels": ("a", "b")}, "has 3 outputs"),
        ("bert-classifier", {"graph": False}, "--task text-classification or --task token-cl"),
        ("bert-classifier", {"task": "token-classification"}, "is one of text-classification"),
        ("bert-mean-pooled", {}, "mixture of states.*--task feature-extraction"),
        (
            "bert-classifier",
            {"change": adding({"hidden/kernel": (32, 32), "hidden/bias": (32,)})},
            "several layers.*--task feature-extraction",
        ),
        ("bert", {"files": {"vocab.txt": "a\n" * 999}}, "needs 999 ids.*--tokenizer none"),
        ("gpt2", {"files": {"encoder.json": {"far": 998}}}, "needs 999 ids.*--tokenizer none"),
        (
            "bert",
            {"change": renaming(lambda name: name.replace(QUERY, f"{QUERY}s"))},
            rf"{QUERY}s \(nearest: {QUERY}\)",
        ),
        ("bert", {"change": adding({"cls/predictions/gate": (2,)})}, "no place for: cls/pred"),
        ("bert", {"change": adding({QUERY: (32, 31)})}, "shapes do not fit"),
        ("bert", {"change": adding({"bert/embeddings/layer_norm/beta": (32,)})}, "layer_norm/beta"),
        ("bert", {"change": renaming(lambda name: name.upper())}, "unknown architecture"),
    ],
)
def test_refusals_name_the_cause(plan, name, arguments, cause):
    with pytest.raises(SourceError, match=cause):
        plan(name, **arguments)


def test_set_overrules_a_stale_file(plan):
    stale = {"bert_config.json": {"num_hidden_layers": 3}}

    assert (
        plan("bert", files=stale, set={"num_hidden_layers": 2}).settings["num_hidden_layers"] == 2
    )


@pytest.mark.parametrize(
    ("name", "rename", "tower"),
    [
        ("bert", lambda name: f"a/b/{name}", "a/b/bert"),
        ("bert", lambda name: name.replace("bert/", "student/encoder_1/"), "student/encoder_1"),
        ("bert", lambda name: name.removeprefix("bert/"), ""),
        ("bert", lambda name: name.replace("LayerNorm", "layer_normalization_7"), "bert"),
        (
            "albert",
            lambda name: name.replace("LayerNorm_1", "layer_norm_10").replace(
                "LayerNorm", "layer_norm_9"
            ),
            "bert",
        ),
    ],
    ids=["top scope", "own name", "no scope", "keras norms", "numbered norms"],
)
def test_other_names_give_the_same_weights(plan, name, rename, tower):
    conversion = plan(name, graph=False, change=renaming(rename))

    assert stored(conversion) == stored(plan(name, graph=False))
    assert conversion.reference.request["tower"] == tower


def test_part_chooses_among_whole_models(plan):
    def twice(tensors):
        return {f"{top}/{n}": t for top in ("teacher", "student") for n, t in tensors.items()}

    with pytest.raises(SourceError, match="--part: teacher/bert, student/bert"):
        plan("bert", graph=False, change=twice)
    conversion = plan("bert", graph=False, change=twice, part="student/bert")

    assert stored(conversion) == stored(plan("bert", graph=False))
    assert "teacher/cls/predictions/output_bias" in conversion.plan.dropped["another model"]


@pytest.mark.parametrize(
    ("name", "arguments", "expected"),
    [
        ("bert", {}, True),
        ("bert-erf", {}, False),
        ("bert", {"set": {"do_lower_case": False}}, False),
        ("albert", {}, True),
    ],
)
def test_casing_is_written_and_unproved(plan, name, arguments, expected):
    conversion = plan(name, **arguments)

    assert json.loads(conversion.files["tokenizer_config.json"])["do_lower_case"] is expected
    assert conversion.hints["do_lower_case"].value is expected
    assert f"do_lower_case={json.dumps(expected)}" in " ".join(conversion.doubts())
    assert "do_lower_case" not in conversion.settings


def test_a_stated_casing_is_followed_with_a_warning_if_it_looks_wrong(plan):
    conversion = plan("bert", files={"tokenizer_config.json": {"do_lower_case": False}})

    assert json.loads(conversion.files["tokenizer_config.json"])["do_lower_case"] is False
    assert "--set do_lower_case=true" in conversion.warnings[0]


def test_casing_must_be_true_or_false(plan):
    with pytest.raises(UsageError, match="do_lower_case"):
        plan("bert", set={"do_lower_case": "maybe"})


def test_a_short_vocabulary_converts_but_is_unproved(plan):
    conversion = plan("bert", files={"vocab.txt": "[UNK]\n[PAD]\n[CLS]\n[SEP]\n"})

    assert conversion.settings["pad_token_id"] == 1
    assert any("rows of the embedding have no token" in note for note in conversion.notes)
    assert any("vocab.txt is the vocabulary" in doubt for doubt in conversion.doubts())


def test_a_vocabulary_that_a_pattern_found_is_unproved(plan, forged):
    tokens = (forged("tf1_bert") / "bert/vocab.txt").read_text()
    conversion = plan("bert", files={"vocab.txt": None, "old_vocab.txt": tokens})

    assert conversion.reference.request["tokenizer"] is None
    assert "picked by a pattern" in conversion.hints["tokenizer"].doubt


def test_a_partitioned_table_is_put_in_the_order_of_its_lookup(plan):
    conversion = plan("bert-partitioned")
    table = conversion.plan.sources["bert/embeddings/word_embeddings"].read()
    by_id = conversion.plan.targets["embeddings.word_embeddings.weight"].read()

    assert np.array_equal(np.concatenate([by_id[0::2], by_id[1::2]]), table)
