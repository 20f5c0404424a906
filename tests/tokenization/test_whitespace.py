from hubport.parity.probes import TEXTS
from hubport.tokenization.dictionary import Dictionary
from hubport.tokenization.vocabulary import whitespace_tokenizer
from tests.tokenization.support import load


def test_words_are_split_as_python_splits_them(tmp_path):
    dictionary = Dictionary().with_symbols(*" ".join(TEXTS[::2]).split(), "<mask>")
    tokenizer = whitespace_tokenizer(dictionary, max_length=512)
    loaded = load(tokenizer, tmp_path)

    assert (len(loaded), tokenizer.aliases, tokenizer.notes) == (len(dictionary), 0, ())
    for text in (*TEXTS, "The <mask> left"):
        assert loaded(text).input_ids == [0, *map(dictionary.index, text.split()), 2]
    assert loaded.decode(loaded(TEXTS[0]).input_ids, skip_special_tokens=True) == TEXTS[0]
