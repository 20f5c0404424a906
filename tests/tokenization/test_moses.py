"""Moses as normalizer and decoder steps, against sacremoses."""

import random

import pytest
from sacremoses import MosesDetokenizer, MosesTokenizer
from tokenizers import Tokenizer

from hubport.parity.probes import TEXTS
from hubport.tokenization.dictionary import Dictionary
from hubport.tokenization.moses import Moses, moses_decoders
from hubport.tokenization.tokenizer import surrounded
from hubport.tokenization.vocabulary import whitespace_tokenizer
from tests.tokenization.support import noise

SCRAPS = [
    *"''',,,...--    \"`$&|<[]asAé15東ア한\t\x01",
    *("DOT", "MULTI", "Dr", "No", "pp", "U.S", "z", " a", " 1", ". "),
]
WORDS = [
    *"''\"\"„“”`,.?!:;%\\()[]{}$€¿-東京한",
    *("''", "``", "„“", "'\"", "...", "?!", "$(", "@-@", "@-@", "cats", "cat", "'s", "l'", "東a'"),
    *("12", "7", "&apos;", "&apos;s", "&quot;", "&amp;", "&amp;lt;", "&#91;", "&ket;", "&bar;"),
]


def backend(moses):
    words = whitespace_tokenizer(Dictionary(), max_length=512)
    tokenizer = surrounded(words, moses.normalizers(), moses_decoders(moses.language))
    return Tokenizer.from_str(tokenizer.files["tokenizer.json"].decode())


def tangles(count, extra=(), seed=0):
    """Short texts in which Moses' rules overlap."""
    rng = random.Random(seed)
    scraps = [*SCRAPS, *rng.sample(sorted(extra), min(len(extra), 8))]
    return ["".join(rng.choices(scraps, k=rng.randint(1, 12))) for _ in range(count)]


@pytest.mark.parametrize(
    "moses",
    [
        Moses("en"),
        Moses("en", splits_dashes=False, escapes=False),
        *map(Moses, ("de", "fr", "it", "ru", "ja", "en_XX")),
    ],
    ids=str,
)
def test_text_is_cut_as_sacremoses_cuts_it(moses):
    original, normalizer = MosesTokenizer(moses.language), backend(moses).normalizer
    prefixes = [prefix.split()[0] for prefix in original.NONBREAKING_PREFIXES]
    abbreviations = " ".join(f"{prefix}. A {prefix}. 1" for prefix in prefixes[:150])
    if moses.language == "ja":  # sacremoses builds a set of 90,000 letters for each dot
        texts = [*TEXTS[38:50], *tangles(50)]
    else:
        texts = [*TEXTS, abbreviations, *noise(100), *tangles(1000, prefixes)]

    for text in texts:
        expected = original.tokenize(text, moses.splits_dashes, True, moses.escapes)
        assert normalizer.normalize_str(text) == expected, repr(text)


@pytest.mark.parametrize("language", ["en", "de", "fr", "it", "ga", "cs", "fi", "ko"])
def test_words_are_joined_as_sacremoses_joins_them(language):
    original, decoder = MosesDetokenizer(language), backend(Moses(language)).decoder
    rng = random.Random(0)
    lines = [rng.choices(WORDS, k=rng.randint(0, 16)) for _ in range(1000)]
    lines += [[*line, "12", "."] for line in lines[:100]]
    lines += [MosesTokenizer(language).tokenize(text, True) for text in TEXTS[:12]]

    for words in lines:
        assert decoder.decode(words) == original.detokenize(words), words


def test_long_runs_of_quotation_marks_always_open():
    words = ["a", "```", "b", "```", "c"]

    assert MosesDetokenizer().detokenize(words) == "a ```b``` c"
    assert backend(Moses("en")).decoder.decode(words) == "a ```b ```c"
