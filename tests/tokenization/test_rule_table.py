import struct

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sentencepiece import SentencePieceNormalizer
from sentencepiece.sentencepiece_model_pb2 import ModelProto

from hubport.errors import SourceError
from hubport.tokenization.charsmap import read_rules
from tests.tokenization.support import hub_file, train

ENDS_RULE, IS_VALUE = 1 << 8, 1 << 31


def table_of(model):
    return ModelProto.FromString(model.read_bytes()).normalizer_spec.precompiled_charsmap


def decompiled(model):
    return dict(SentencePieceNormalizer(model_file=str(model)).Decompile())


def chain(links, labels):
    """A table in which all of `labels` lead from each node to the one that `links` names."""
    units = [0] * 256 * (len(links) + 2)
    units[0] = 256 << 10
    for number, linked in enumerate(links, start=1):
        units[256 * linked] = IS_VALUE
        for label in labels:
            edge = 256 * number ^ label
            units[edge] = (edge ^ 256 * linked) << 10 | ENDS_RULE | label
    return struct.pack(f"<I{len(units)}I", 4 * len(units), *units) + b"x\0"


def test_the_official_rules_read_as_in_sentencepiece():
    model = hub_file("FacebookAI/xlm-roberta-base", "sentencepiece.bpe.model")

    assert read_rules(table_of(model)) == decompiled(model)


def test_a_models_own_rules_read_as_in_sentencepiece(tmp_path):
    (rules := tmp_path / "rules.tsv").write_text("61\t58\n61 62\t59 20\n1F600 301\t45\n7A\t\n")
    model = train(tmp_path, normalization_rule_tsv=str(rules))

    assert read_rules(table_of(model)) == decompiled(model)
    assert decompiled(model) == {"a": "X", "ab": "Y ", "😀\u0301": "E", "z": ""}


def test_a_shared_branch_is_spelled_under_each_start():
    sources = ["a", "aa", "ab", "b", "ba", "bb"]

    assert read_rules(chain([2, 3], b"ab")) == dict.fromkeys(sources, "x")


@pytest.mark.parametrize(
    ("table", "complaint"),
    [(chain([2, 1], b"a"), "is damaged"), (chain(range(2, 60), b"ab"), "over 32 MiB")],
    ids=["a loop", "2**58 rules"],
)
def test_a_table_without_end_is_refused(table, complaint):
    with pytest.raises(SourceError, match=complaint):
        read_rules(table)


@settings(derandomize=True, deadline=None, max_examples=300)
@given(st.sampled_from([0, 1, 256, 256 ^ 97, 512, 512 ^ 98, 768]), st.binary(max_size=4))
def test_a_changed_table_is_read_or_refused(unit, replacement):
    table = chain([2, 3], b"ab")
    try:
        rules = read_rules(table[: 4 + 4 * unit] + replacement + table[8 + 4 * unit :])
    except SourceError as refusal:
        rules = {refusal.message: ""}

    assert all(rules)
