"""BigBird, against the graph in its own checkpoint."""

import shutil

import pytest
from sentencepiece.sentencepiece_model_pb2 import ModelProto

from hubport import Recipe, SourceError, convert, inspect
from hubport.testing import check_family


def test_matches_its_graph(tf1_checkpoint, tmp_path):
    manifest = check_family(tf1_checkpoint("bigbird"), tmp_path).manifest

    assert manifest.model.architecture == "BigBirdForPreTraining"
    assert manifest.parity.reference.startswith("the checkpoint's own graph")
    assert not manifest.model.unproved
    assert not manifest.warnings


def test_a_classifier_is_bert_even_without_a_graph(tf1_checkpoint, tmp_path, out):
    graphs = shutil.ignore_patterns("*.meta")
    source = shutil.copytree(tf1_checkpoint("bigbird-classifier"), tmp_path / "in", ignore=graphs)

    manifest = convert(source, out, Recipe(labels=["bad", "fair", "good"]))

    assert manifest.model.architecture == "BertForSequenceClassification"
    assert "reads the pooler" in " ".join(manifest.model.unproved)


def test_sparse_attention_is_proved_on_three_blocks_only(tf1_checkpoint, out):
    manifest = convert(tf1_checkpoint("bigbird-sparse"), out, Recipe(task="fill-mask"))

    assert manifest.model.architecture == "BigBirdForMaskedLM"
    assert manifest.parity.reference.endswith("up to 24 tokens")
    assert "over 24 tokens" in " ".join(manifest.model.unproved)
    assert "leaves its random blocks out" in " ".join(manifest.warnings)


@pytest.mark.parametrize("name", ["bigbird", "bigbird-sparse"])
def test_either_lm_head_matches_without_a_graph(tf1_checkpoint, tmp_path, out, name):
    graphs = shutil.ignore_patterns("*.meta")
    source = shutil.copytree(tf1_checkpoint(name), tmp_path / "in", ignore=graphs)

    assert convert(source, out).parity.reference.startswith("hubport's own forward pass")


@pytest.mark.parametrize("files", [{}, {"pretrain.config": None}])
def test_the_flags_or_the_graph_give_the_attention(plan, files):
    sparse, full = (plan(name, files=files).settings for name in ("bigbird-sparse", "bigbird"))

    assert (sparse["attention_type"], full["attention_type"]) == ("block_sparse", "original_full")
    assert (sparse["block_size"], sparse["num_random_blocks"]) == (8, 2)
    assert sparse["num_attention_heads"] == full["num_attention_heads"] == 4


def test_attention_that_nothing_records_is_unproved(plan):
    told = {"num_attention_heads": 4, "block_size": 16}
    planned = plan("bigbird-sparse", files={"pretrain.config": None}, graph=False, set=told)

    assert "that it was trained with block_size 16" in planned.doubts()
    assert "over 48 tokens" in planned.warnings[0]


@pytest.mark.parametrize(
    ("variable", "cause"),
    [
        ("bert/decoder/layer_0/attention/encdec/query/bias", "BigBird-Pegasus"),
        ("bert/encoder/layer_0/attention/self/LayerNorm/beta", "norm_type prenorm"),
    ],
)
def test_its_other_models_are_refused_by_name(plan, variable, cause):
    with pytest.raises(SourceError, match=cause):
        plan("bigbird", change=lambda old: {**old, variable: old["bert/encoder/LayerNorm/beta"]})


def test_a_vocabulary_must_have_the_ids_that_the_scripts_fix(tf1_checkpoint, tmp_path):
    model = ModelProto.FromString((tf1_checkpoint("bigbird") / "gpt2.model").read_bytes())
    del model.pieces[5]
    (other := tmp_path / "other.model").write_bytes(model.SerializeToString())

    with pytest.raises(SourceError, match=r"take 65 for \[CLS\]"):
        inspect(tf1_checkpoint("bigbird"), Recipe(tokenizer=[str(other)]))
