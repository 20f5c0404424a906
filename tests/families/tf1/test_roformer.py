"""RoFormer, as bert4keras saves it."""

import pytest
from transformers import AutoTokenizer

from hubport import Recipe, SourceError, convert
from hubport.testing import check_family


def test_matches_the_original(tf1_checkpoint, tmp_path):
    checked = check_family(tf1_checkpoint("roformer"), tmp_path)

    assert checked.manifest.model.architecture == "RoFormerForMaskedLM"
    assert "positions are rotary" in " ".join(checked.manifest.model.unproved)
    assert not checked.manifest.warnings


def test_words_are_kept_whole_between_spaces(tf1_checkpoint, out):
    manifest = convert(tf1_checkpoint("roformer-words"), out, Recipe(dtype="float16"))
    tokenize = AutoTokenizer.from_pretrained(out).tokenize

    assert tokenize("北京 天气 C++ 京天") == ["北京", "天气", "c++", "京", "天"]
    assert tokenize("北京天气") == ["北", "京", "天", "气"]
    assert "jieba.cut" in " ".join(manifest.warnings)
    assert "The pooler is left out" in " ".join(manifest.warnings)


def test_nezha_is_refused_by_name(plan):
    with pytest.raises(SourceError, match="NEZHA"):
        plan("roformer", files={"bert_config.json": {"use_relative_position": True}})


def test_the_second_version_is_refused_by_name(plan):
    def without_vectors(tensors):
        return {name: tensor for name, tensor in tensors.items() if len(tensor.shape) > 1}

    with pytest.raises(SourceError, match="RoFormerV2"):
        plan("roformer", change=without_vectors)


def test_a_bert_that_lost_its_positions_is_no_roformer(plan):
    with pytest.raises(SourceError, match="position_embeddings"):
        plan("bert", drop=["*/position_embeddings"])
