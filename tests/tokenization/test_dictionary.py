import pytest

from hubport.errors import SourceError
from hubport.tokenization.dictionary import Dictionary


@pytest.fixture
def read(tmp_path):
    def read(content):
        path = tmp_path / "dict.txt"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return Dictionary.read(path)

    return read


@pytest.mark.parametrize("content", ["b 9\na 1\n", "b 9\r\na 1\r\n", "b 9 \ra 1"])
def test_ids_follow_the_four_special_symbols(read, content):
    dictionary = read(content)
    assert dictionary.symbols == ("<s>", "<pad>", "</s>", "<unk>", "b", "a")
    assert (len(dictionary), dictionary.index("a")) == (6, 5)
    assert "c" not in dictionary
    assert dictionary.index("c") == dictionary.unk == 3


@pytest.mark.parametrize("symbol", ["a\u2028b", "\x85", "\xa0", "\x0c", "a b", " ", ""])
def test_a_symbol_may_hold_any_other_whitespace(read, symbol):
    assert read(f"{symbol} 2\nnext 1\n").symbols[4:] == (symbol, "next")


def test_an_overwritten_symbol_takes_a_second_id(read):
    dictionary = read("<unk> 9 #fairseq:overwrite\n<s> 9 #fairseq:overwrite\na 1\n")
    assert [dictionary.index(symbol) for symbol in ("<unk>", "<s>", "a")] == [4, 5, 6]
    assert (dictionary.bos, dictionary.index("absent")) == (0, 3)


def test_only_new_symbols_are_added(read):
    dictionary = read("a 1\n")
    assert dictionary.with_symbols("a", "<mask>", "<mask>").symbols[4:] == ("a", "<mask>")
    assert len(dictionary) == 5


@pytest.mark.parametrize(
    ("second_line", "complaint"),
    [
        (b"b", "expected"),
        (b"", "expected"),
        (b"b\n2 d 3", "expected"),
        (b"b many", "expected"),
        (b"b #fairseq:overwrite", "expected"),
        (b"a 2", "'a' is already"),
        (b"<pad> 2", "'<pad>' is already"),
        (b"caf\xe9 1", "not UTF-8"),
    ],
)
def test_a_malformed_line_is_named(read, second_line, complaint):
    with pytest.raises(SourceError, match=f"dict.txt, line 2: {complaint}"):
        read(b"a 1\n" + second_line + b"\nc 1\n")


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(SourceError, match=r"cannot read .*dict\.txt"):
        Dictionary.read(tmp_path / "dict.txt")
