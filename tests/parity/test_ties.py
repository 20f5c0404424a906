import json
import random

import pytest
from tokenizers import Tokenizer, models
from transformers import PreTrainedTokenizerFast

from hubport.parity.probes import TEXTS
from hubport.parity.ties import is_tie
from tests.tokenization.support import Original, train

SCORES = {"<unk>": -20.0, "a": -3.1, "b": -4.2, "c": -5.3, "aa": -3.5, "ab": -2.0, "bc": -4.2}


def unigram(**changes):
    backend = Tokenizer(models.Unigram(list((SCORES | changes).items()), unk_id=0))
    return PreTrainedTokenizerFast(tokenizer_object=backend, unk_token="<unk>")


def test_the_same_pieces_in_another_order_tie():
    tokenizer = unigram()
    other_order = tokenizer.tokenize("aaa")[::-1]
    assert is_tie(tokenizer, ["aaa"], other_order)
    assert is_tie(tokenizer, ("c?", "aaa"), ["c", "?", *other_order])


def test_other_pieces_tie_only_within_the_rounding_of_float32():
    assert is_tie(unigram(bc=-4.2000001), ["abc"], ["a", "bc"])
    assert not is_tie(unigram(bc=-4.2001), ["abc"], ["a", "bc"])


def test_a_tie_must_be_the_whole_difference():
    tokenizer = unigram()
    other_order = tokenizer.tokenize("aaa")[::-1]
    assert not is_tie(tokenizer, ["aaacab"], [*other_order, "c", "a", "b"])
    assert not is_tie(tokenizer, ["aaac"], [*other_order, "b"])


def test_equal_or_unknown_pieces_explain_nothing():
    assert not is_tie(unigram(), ["ab"], ["ab"])
    assert not is_tie(unigram(), ["aaa"], None)


def test_bpe_has_no_ties():
    backend = Tokenizer(models.BPE({"a": 0, "aa": 1}, [("a", "a")]))
    assert not is_tie(PreTrainedTokenizerFast(tokenizer_object=backend), ["aaa"], ["a", "aa"])


def rescored(score):
    def damage(document):
        for entry in document["model"]["vocab"]:
            entry[1] = score(entry[1])

    return damage


def lose_pieces(document):
    for entry in document["model"]["vocab"][10::3]:
        entry[0] += " lost"


def swap_ids(document):
    vocab = document["model"]["vocab"]
    vocab[4:50] = vocab[49:3:-1]


def lowercase(document):
    document["normalizer"]["normalizers"].append({"type": "Lowercase"})


DAMAGE = {
    "zero scores": rescored(lambda _: 0.0),
    "equal scores": rescored(lambda _: -1.0),
    "rounded scores": rescored(lambda score: float(round(score))),
    "random scores": rescored(lambda score: -20 * random.Random(score).random()),
    "lost pieces": lose_pieces,
    "swapped ids": swap_ids,
    "another normalizer": lowercase,
}


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    return Original(train(tmp_path_factory.mktemp("unigram")))


@pytest.mark.parametrize("damage", DAMAGE.values(), ids=DAMAGE)
def test_a_wrong_tokenizer_is_never_excused(original, damage):
    def loaded():
        backend = Tokenizer.from_str(json.dumps(document))
        return PreTrainedTokenizerFast(tokenizer_object=backend, unk_token="<unk>")

    document = json.loads(original.convert().files["tokenizer.json"])
    true_ties = original.differences(loaded(), TEXTS, ties=True)
    probes = [text for text in TEXTS if text not in true_ties]
    damage(document)

    differing = original.differences(loaded(), probes, ties=True)
    assert differing
    assert original.differences(loaded(), differing) == differing
