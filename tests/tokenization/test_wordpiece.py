"""Google's own tokenization.py judges this tokenizer too, whenever a checkpoint is verified."""

import pytest
from transformers import AutoTokenizer

from hubport.errors import SourceError
from hubport.parity.probes import PAIRS, TEXTS
from hubport.tokenization.casing import is_lower_cased
from hubport.tokenization.wordpiece import read_vocabulary, wordpiece_tokenizer
from tests.tokenization.support import hub_file, load

SPECIAL = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]


@pytest.fixture
def convert(tmp_path):
    def convert(tokens, *, lower_case=True, special=SPECIAL):
        path = tmp_path / "vocab.txt"
        path.write_bytes("\r\n".join([*special, *tokens]).encode())
        tokenizer = wordpiece_tokenizer(path, lower_case=lower_case, max_length=512)
        return load(tokenizer, tmp_path, "bert")

    return convert


def test_it_differs_from_the_hubs_only_where_that_differs_from_google(tmp_path):
    repo = "google-bert/bert-base-uncased"
    tokenizer = wordpiece_tokenizer(hub_file(repo, "vocab.txt"), lower_case=True, max_length=512)
    ours, hub = load(tokenizer, tmp_path, "bert"), AutoTokenizer.from_pretrained(repo)

    def is_known(text):
        return "Σ" in text or "\ue000" in text or "\uf8ff" in text or "\U0010ffff" in text

    probes = [*([text] for text in TEXTS if "silicovolcano" not in text), *PAIRS]
    differing = [probe for probe in probes if ours(*probe).data != hub(*probe).data]
    assert [probe for probe in differing if not is_known("".join(probe))] == []


@pytest.mark.parametrize(
    ("text", "tokens"),
    [
        ("a" * 200, ["a"] + ["##a"] * 199),
        ("a" * 201, ["[UNK]"]),
        ("a \ue000 a", ["a", "[UNK]", "a"]),
        ("AΣ AΣA Σ", ["a", "##ς", "a", "##σ", "##a", "σ"]),
        ("a\x00\u200b\ufffda\u2028a", ["a", "##a", "a"]),
        ("a\U0002b820Á^a", ["a", "[UNK]", "a", "[UNK]", "a"]),
        ("a [MASK] a", ["a", "[MASK]", "a"]),
    ],
    ids=["long", "too long", "private use", "sigma", "controls", "cut apart", "mask"],
)
def test_googles_corner_cases(convert, text, tokens):
    assert convert(["a", "##a", "σ", "##σ", "##ς"]).tokenize(text) == tokens


def test_a_cased_tokenizer_keeps_case_and_accents(convert):
    tokenizer = convert(["e", "É"], lower_case=False)

    assert tokenizer.tokenize("É e é") == ["É", "e", "[UNK]"]
    assert tokenizer.init_kwargs["do_lower_case"] is False


def test_an_id_is_a_line_number_and_the_last_of_a_repeated_token(convert):
    tokenizer = convert(["a", "\u2028", "", "a", "b"])

    assert tokenizer("a b", add_special_tokens=False).input_ids == [8, 9]
    assert len(tokenizer) == 10


def test_another_kind_of_vocabulary_is_refused(convert):
    with pytest.raises(SourceError, match=r"lacks \[CLS\], \[SEP\].*--tokenizer none"):
        convert(["a"], special=["[UNK]"])


@pytest.mark.parametrize(
    ("model", "expected"), [("uncased", True), ("chinese", True), ("multilingual-cased", False)]
)
def test_the_casing_of_googles_vocabularies(model, expected):
    tokens = read_vocabulary(hub_file(f"google-bert/bert-base-{model}", "vocab.txt"))

    assert is_lower_cased(tokens) is expected
