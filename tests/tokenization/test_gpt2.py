import json
import random

import huggingface_hub
import pytest
from transformers import AutoTokenizer

from hubport.errors import NetworkError, SourceError
from hubport.parity.probes import PAIRS, TEXTS, masked
from hubport.reference.workers.tensorflow.google_tokenizers import BytePairs
from hubport.tokenization.dictionary import Dictionary
from hubport.tokenization.gpt2 import gpt2_tokenizer, plain_gpt2_tokenizer, published_gpt2_files
from tests.tokenization.support import load, without_aliases


@pytest.fixture(scope="module")
def encoder():
    return json.loads(published_gpt2_files()[0].read_bytes())


@pytest.fixture
def convert(tmp_path, encoder):
    """Converts a BPE that has GPT-2's bytes, and the pieces "ab" and "abc"."""
    small = {piece: number for piece, number in encoder.items() if number < 256}
    small |= {"ab": 256, "abc": 257}

    def convert(merges="#version\na b\nab c\n", symbols=range(258), without=(), text=None):
        kept = {piece: number for piece, number in small.items() if piece not in without}
        paths = tmp_path / "encoder.json", tmp_path / "vocab.bpe"
        paths[0].write_text(text or json.dumps(kept))
        paths[1].write_text(merges)
        return gpt2_tokenizer(*paths, Dictionary().with_symbols(*map(str, symbols)), max_length=64)

    return convert


def test_the_official_dictionary_gives_the_hubs_tokenizer(tmp_path, encoder):
    hub = AutoTokenizer.from_pretrained("FacebookAI/roberta-base")
    tokens = hub.convert_ids_to_tokens(range(len(hub)))
    dictionary = Dictionary(tuple(str(encoder.get(token, token)) for token in tokens))
    tokenizer = gpt2_tokenizer(*published_gpt2_files(), dictionary, max_length=512)
    loaded = load(tokenizer, tmp_path, "roberta")

    assert (type(loaded), tokenizer.aliases, tokenizer.notes) == (type(hub), 0, ())
    assert loaded.get_vocab() == hub.get_vocab()
    for probes in (TEXTS, PAIRS, masked("<mask>")):
        assert loaded(list(probes)) == hub(list(probes))
    assert loaded.batch_decode(loaded(list(TEXTS)).input_ids, skip_special_tokens=True) == [*TEXTS]


def test_any_order_and_dropped_pieces(tmp_path):
    gpt2 = AutoTokenizer.from_pretrained("openai-community/gpt2")
    numbers = random.Random(0).sample(range(50257), 30000)
    dictionary = Dictionary().with_symbols(*map(str, numbers), "hello", "<mask>")
    tokenizer = gpt2_tokenizer(*published_gpt2_files(), dictionary, max_length=512)
    loaded = load(tokenizer, tmp_path, "xlm-roberta-xl")

    assert len(loaded) == tokenizer.size == len(dictionary) + tokenizer.aliases
    for text in (*TEXTS, "hello"):
        expected = [dictionary.index(str(number)) for number in gpt2(text).input_ids]
        assert without_aliases(loaded(text).input_ids, dictionary) == [0, *expected, 2]


def test_no_mask_is_invented(convert, tmp_path):
    loaded = load(convert(), tmp_path, "roberta")
    assert (loaded.mask_token, len(loaded), loaded.tokenize("abc")) == (None, 262, ["abc"])


def test_a_missing_byte_is_unknown(convert, tmp_path):
    tokenizer = convert(symbols=[*range(258), "<mask>"], without=["!"])
    assert load(tokenizer, tmp_path, "roberta").tokenize("a!") == ["a", "<unk>"]
    assert "lacks 1 of the 256 bytes" in tokenizer.notes[-1]


def test_the_first_line_is_skipped_as_in_fairseq(convert, tmp_path):
    tokenizer = convert("a b\nab c\n")
    assert load(tokenizer, tmp_path).tokenize("abc") == ["a", "b", "c"]
    assert "first merge is skipped" in tokenizer.notes[-1]


def test_the_last_merge_needs_no_newline(convert, tmp_path):
    assert load(convert("#version\na b\nab c"), tmp_path).tokenize("abc") == ["abc"]


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        ({"without": ["abc"]}, "line 3: the encoder lacks 'abc'"),
        ({"merges": "#version\nab c\na b\n"}, "line 2: a merge comes before"),
        ({"symbols": range(100, 900)}, "does not belong to encoder.json"),
        ({"symbols": ["▁the", "▁of"]}, "does not belong to encoder.json"),
        ({"text": '{"a": 0,'}, "line 1: not JSON"),
        ({"text": '["a"]'}, "not a table"),
        ({"text": '{"a": 0, "b": 0}'}, "one number to several"),
    ],
)
def test_files_that_do_not_fit_are_refused(convert, change, complaint):
    with pytest.raises(SourceError, match=complaint):
        convert(**change)


def unreachable(*_, **__):
    raise ConnectionError


def test_cached_files_need_no_download(monkeypatch):
    paths = published_gpt2_files()
    requests = []
    monkeypatch.setattr(
        "huggingface_hub.file_download.get_hf_file_metadata", lambda url, **_: requests.append(url)
    )
    assert published_gpt2_files() == paths
    assert not requests


def test_a_failed_download_names_the_way_out(monkeypatch):
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", unreachable)
    with pytest.raises(NetworkError, match=r"cannot download .*--tokenizer"):
        published_gpt2_files()


def test_a_changed_file_is_rejected(monkeypatch, tmp_path):
    changed = tmp_path / "vocab.json"
    changed.write_text("{}")
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", lambda *_, **__: str(changed))
    with pytest.raises(NetworkError, match=r"SHA-256 differs .*--tokenizer"):
        published_gpt2_files()


def test_without_a_dictionary_the_ids_are_gpt2s_own(tmp_path):
    files = published_gpt2_files()
    tokenizer = plain_gpt2_tokenizer(*files, max_length=1024)
    loaded, original = load(tokenizer, tmp_path, "gpt2"), BytePairs(*map(str, files))

    assert (type(loaded).__name__, tokenizer.size) == ("GPT2Tokenizer", 50257)
    assert tokenizer.special_ids["eos_token_id"] == loaded.pad_token_id == 50256
    for texts in (*([text] for text in TEXTS), *PAIRS):
        assert loaded(*texts).input_ids == original.encode(*texts).ids
