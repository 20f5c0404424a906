"""Generated files and texts, against the original's code or a plain statement of its rules."""

from pathlib import Path

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from sacremoses import MosesTokenizer
from tokenizers import Tokenizer
from transformers.models.bert.tokenization_bert_legacy import BertTokenizerLegacy

from hubport.errors import SourceError
from hubport.reference.workers.tensorflow.google_tokenizers import BytePairs
from hubport.tokenization.codes import Codes
from hubport.tokenization.dictionary import Dictionary
from hubport.tokenization.gpt2 import plain_gpt2_tokenizer, published_gpt2_files, read_encoder
from hubport.tokenization.moses import Moses
from hubport.tokenization.vocabulary import whitespace_tokenizer
from hubport.tokenization.wordpiece import read_vocabulary, wordpiece_tokenizer
from tests.tokenization.support import Original, load, train
from tests.tokenization.test_marked_bpe import assert_same_ids, convert, counted, write_codes
from tests.tokenization.test_moses import backend as moses_backend

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=100)

# Scripts whose characters have been in Unicode for longer than any library's tables.
CHARACTERS = st.sampled_from("abe .,'-1") | st.sampled_from(
    'AZéÉñßİΣςжЖ東京한ｶﾞﬁ½²€“”—…@&<"$\u0301\u200b\U0001f642 \t\n\r\x0c\x1f\x85\xa0\u2028\u3000'
)
TEXTS = st.text(CHARACTERS, max_size=30)
SYMBOLS = st.text("ab#é1\x0c\x1c\x85\xa0\u2028\u2029", min_size=1, max_size=3)
SPECIAL = ["[PAD]", "[UNK]", "[CLS]", "[SEP]"]


@st.composite
def saving(draw):
    """A way in which an editor might save some lines."""
    end = draw(st.sampled_from(["\n", "\r\n", "\r"]))
    tail = draw(st.lists(st.sampled_from(["", " ", "\t"]), max_size=3))
    encoding = draw(st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-32"]))
    return lambda lines: end.join([*lines, *tail]).encode(encoding)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("properties")


def written(path: Path, content: bytes):
    path.write_bytes(content)
    return path


def backend(tokenizer):
    return Tokenizer.from_buffer(tokenizer.files["tokenizer.json"])


@seeded
@given(symbols=st.lists(SYMBOLS, min_size=1), save=saving())
def test_a_symbols_id_is_its_last_line(folder, symbols, save):
    lines = [f"{s} 1" + " #fairseq:overwrite" * (s in symbols[:n]) for n, s in enumerate(symbols)]
    dictionary = Dictionary.read(written(folder / "dict.txt", save(lines)))

    assert dictionary.symbols[4:] == tuple(symbols)
    assert dictionary.ids.items() >= {s: n for n, s in enumerate(symbols, start=4)}.items()


@seeded
@given(tokens=st.lists(SYMBOLS), save=saving())
def test_a_wordpieces_id_is_its_last_line(folder, tokens, save):
    path = written(folder / "vocab.txt", save(lines := [*SPECIAL, *tokens]))
    ids = backend(wordpiece_tokenizer(path, lower_case=False, max_length=8)).get_vocab()

    assert sorted(ids.values()) == list(range(len(lines)))
    assert ids.items() >= {line.strip(): n for n, line in enumerate(lines) if line.strip()}.items()


@pytest.mark.parametrize("read", [Dictionary.read, Codes.read, read_vocabulary, read_encoder])
@seeded
@given(
    parts=st.lists(
        st.binary(max_size=2)
        | st.sampled_from([b"a", b" ", b"1", b"\n", b"\r", b"\xff\xfe", b'{"a":', b"}", b"</w>"])
    )
)
def test_any_bytes_are_read_or_refused(folder, read, parts):
    path, refusal = written(folder / "any", b"".join(parts)), None
    try:
        read(path)
    except SourceError as error:
        refusal = error.message

    assert refusal is None or refusal.startswith(str(path))


@pytest.mark.parametrize("kind", ["0.1", "0.2", "fastbpe"])
@seeded
@given(
    picks=st.lists(st.tuples(st.integers(0, 20), st.integers(0, 20), st.booleans()), min_size=1),
    texts=st.lists(st.text("abc ", max_size=12), min_size=2, max_size=4),
)
def test_any_bpe_codes_cut_as_subword_nmt_does(folder, kind, picks, texts):
    pieces, merges = ["a", "b", "c"], []
    for left, right, is_last in picks:
        left, right = pieces[left % len(pieces)], pieces[right % len(pieces)]
        merges.append(f"{left} {right}{'</w>' * is_last}")
        pieces += [] if is_last else [left + right]
    path, encode = write_codes(folder, kind, merges)
    dictionary = counted(map(encode, ["a b c abc", *texts[1:]]))
    try:
        tokenizer = convert(path, dictionary)
    except SourceError as refusal:
        assume("ahead of its parts" not in refusal.message)
        raise

    assert_same_ids(tokenizer, encode, dictionary, texts)


@pytest.fixture(scope="module", params=["unigram", "bpe"])
def pieces(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp(request.param)
    original = Original(train(folder, model_type=request.param))
    return original, load(original.convert(), folder)


@seeded
@given(text=TEXTS)
def test_sentencepiece(pieces, text):
    original, loaded = pieces
    assert original.differences(loaded, [text]) == []


@pytest.fixture(scope="module")
def byte_pairs():
    files = published_gpt2_files()
    return BytePairs(*map(str, files)), backend(plain_gpt2_tokenizer(*files, max_length=8))


@seeded
@given(text=TEXTS)
def test_byte_level_bpe(byte_pairs, text):
    original, converted = byte_pairs
    ids = converted.encode(text).ids

    assert (ids, converted.decode(ids)) == (original.encode(text).ids, text)


@pytest.fixture(scope="module", params=[True, False], ids=["uncased", "cased"])
def word_pieces(request, tmp_path_factory):
    letters = [mark + letter for mark in ("", "##") for letter in "abeAZéσςж1"]
    tokens = [*SPECIAL, *letters, "ab", "##be", *".,'-東“$"]
    path = written(tmp_path_factory.mktemp("bert") / "vocab.txt", "\n".join(tokens).encode())
    original = BertTokenizerLegacy(str(path), do_lower_case=request.param)
    return original, backend(wordpiece_tokenizer(path, lower_case=request.param, max_length=8))


@seeded
@given(text=TEXTS)
def test_wordpiece(word_pieces, text):
    """transformers' port of Google's code adds NFC, and lower-cases each character alone."""
    original, converted = word_pieces
    text = text.replace("Σ", "").replace("\u0301", "")

    assert converted.encode(text).ids == original(text).input_ids


@pytest.fixture(scope="module")
def moses():
    return MosesTokenizer("en"), moses_backend(Moses("en")).normalizer


@seeded
@given(text=TEXTS)
def test_moses(moses, text):
    original, converted = moses
    assert converted.normalize_str(text) == original.tokenize(text, True, True, True)


@seeded
@given(seen=TEXTS, text=TEXTS)
def test_whole_words(seen, text):
    dictionary = Dictionary().with_symbols(*seen.split())
    converted, text = backend(whitespace_tokenizer(dictionary, max_length=8)), f"{text}\t{seen}"

    assert converted.encode(text).ids == [0, *map(dictionary.index, text.split()), 2]
