"""Tokenizers from BPE codes, against subword-nmt."""

import io
import random
from collections import Counter

import pytest
from subword_nmt.apply_bpe import BPE
from subword_nmt.learn_bpe import learn_bpe
from tokenizers import Tokenizer

from hubport.errors import SourceError
from hubport.parity.probes import TEXTS
from hubport.reference.workers.fairseq.text import _FastBpe
from hubport.tokenization.codes import Codes
from hubport.tokenization.dictionary import Dictionary
from hubport.tokenization.marked_bpe import marked_bpe_tokenizer
from hubport.tokenization.vocabulary import Framing
from tests.tokenization.support import CORPUS, load, noise, without_aliases

BARE = Framing(before=(), after=())


@pytest.fixture(scope="module")
def learnt():
    learn_bpe(CORPUS, codes := io.StringIO(), 500)
    return codes.getvalue().splitlines()[1:]


def write_codes(folder, kind, merges, separator="@@"):
    """The file, and the original's `encode`."""
    header = ["#version: 0.2"] if kind == "0.2" else []
    lines = [f"{merge} 1" for merge in merges] if kind == "fastbpe" else header + merges
    (path := folder / "codes").write_text("\n".join(lines) + "\n", encoding="utf-8")
    if kind == "fastbpe":
        original = _FastBpe(path)
        return path, lambda text: original.apply([text])[0]
    return path, BPE(io.StringIO("\n".join(lines)), separator=separator).process_line


def counted(lines):
    counts = Counter(symbol for line in lines for symbol in line.split())
    return Dictionary().with_symbols(*dict(counts.most_common()), "madeupword0000")


def convert(path, dictionary, separator="@@"):
    codes = Codes.read(path)
    return marked_bpe_tokenizer(codes, separator, dictionary, max_length=512, framing=BARE)


def assert_same_ids(tokenizer, encode, dictionary, texts):
    backend = Tokenizer.from_str(tokenizer.files["tokenizer.json"].decode())
    for text in texts:
        expected = list(map(dictionary.index, encode(text).split()))
        assert without_aliases(backend.encode(text).ids, dictionary) == expected, repr(text)


@pytest.mark.parametrize(("kind", "separator"), [("0.2", "@@"), ("0.2", "￭"), ("fastbpe", "@@")])
def test_ids_and_decoding(tmp_path, learnt, kind, separator):
    path, encode = write_codes(tmp_path, kind, learnt, separator)
    seen = [text for text in (*CORPUS[:200], *TEXTS[::2], "a\tb") if "\0" not in text]
    dictionary = counted(map(encode, seen))
    tokenizer = convert(path, dictionary, separator)
    # In fastBPE, a NUL and a tab in one word are a known difference.
    scraps = [text for text in noise(1000) if "\0" not in text or kind != "fastbpe"]

    assert tokenizer.aliases
    assert_same_ids(tokenizer, encode, dictionary, [*TEXTS, *scraps])
    loaded, rng = load(tokenizer, tmp_path), random.Random(0)
    assert len(loaded) == tokenizer.size
    for ids in (list(range(len(dictionary))), *(rng.sample(range(60), 5) for _ in range(100))):
        line = "".join(f"{dictionary.symbols[index]} " for index in ids)
        assert loaded.decode(ids) == line.replace(f"{separator} ", "").rstrip()


@pytest.mark.parametrize("kind", ["0.1", "0.2", "fastbpe"])
@pytest.mark.parametrize("seed", range(10))
def test_codes_with_repeated_and_unreachable_merges(tmp_path, kind, seed):
    rng = random.Random(seed)
    inner, merges = list("abc"), []
    final = ["</w>"] if kind == "0.1" else ["a</w>", "b</w>", "c</w>"]
    while len(merges) < 30:
        left, right = rng.choice(inner), rng.choice(rng.choice([inner, final]))
        if left + right not in inner + final:
            merges.append(f"{left} {right}")
            (final if right in final else inner).append(left + right)
    path, encode = write_codes(tmp_path, kind, [*merges, merges[0], "never made"])
    texts = ["".join(rng.choices("aaabbbccd \t", k=rng.randint(1, 14))) for _ in range(300)]
    dictionary = counted(map(encode, texts[:40]))

    assert_same_ids(convert(path, dictionary), encode, dictionary, texts)


@pytest.mark.parametrize("listed", [["@@"], []])
@pytest.mark.parametrize("merges", [["@ @</w>"], []])
def test_a_tab_inside_a_word_leaves_a_bare_mark(tmp_path, listed, merges):
    path, encode = write_codes(tmp_path, "0.2", ["a b</w>", *merges])
    dictionary = Dictionary().with_symbols("a@@", "b", "ab", "@@@", "@", *listed)
    texts = ["a\tb", "\t\tab\t ab\t", "@@ a@@ @@\t@@", "\na\n\nb\n"]

    assert_same_ids(convert(path, dictionary), encode, dictionary, texts)


def test_codes_that_spell_a_special_token(tmp_path):
    path, encode = write_codes(tmp_path, "0.2", ["< s", "<s ></w>", "<s >", "<s> s</w>"])
    dictionary = Dictionary().with_symbols("<s@@", "s", "<s>@@")

    assert_same_ids(convert(path, dictionary), encode, dictionary, ["<ss <s> s"])


@pytest.mark.parametrize(
    ("merges", "note"),
    [(["\xa0 :</w>"], "hold whitespace"), (["@ @</w>", "a @@</w>"], "both a marked piece")],
)
def test_what_cannot_be_matched_is_noted(tmp_path, merges, note):
    path, _ = write_codes(tmp_path, "0.2", merges)

    assert note in convert(path, Dictionary().with_symbols("a@@")).notes[-1]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "line 1: expected '<left> <right>'"),
        ("#version: 0.2\na b\nc\n", "line 3: expected '<left> <right>'"),
        ("a b 5\nc d\n", "line 2: expected '<left> <right> <count>'"),
        ("#version: 0.3\na b\n", "reads no codes of 'version: 0.3'"),
        ("#version: 0.2\nab a\na b\n", "line 2 is ahead of its parts"),
        ("#version: 0.2\nx y\n", "the dictionary does not belong to codes"),
    ],
)
def test_refusals(tmp_path, content, message):
    (path := tmp_path / "codes").write_text(content)

    with pytest.raises(SourceError, match=message):
        convert(path, Dictionary().with_symbols("a@@", "the", "th@@"))
