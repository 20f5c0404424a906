import pytest

from hubport.errors import SourceError
from hubport.tokenization.text import MAX_BYTES, MAX_JSON_DEPTH, read_json, read_text


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        (b"", "line 1: not JSON"),
        (b'{\r\n"a": 1,\r\n"b" 2}', "line 3: not JSON"),
        (b"[]", "not a table"),
        (b'{"caf\xe9": 1}', "line 1: not UTF-8"),
        (b'{"a":' * MAX_JSON_DEPTH + b"1" + b"}" * MAX_JSON_DEPTH, "nests too deeply"),
        (b"[" * 100_000, "nests too deeply"),
        (b"1" * 100_000, "too long a number"),
    ],
    ids=["empty", "malformed", "list", "latin-1", "deep", "bottomless", "long number"],
)
def test_json_that_cannot_be_read_is_named(tmp_path, content, complaint):
    (path := tmp_path / "config.json").write_bytes(content)

    with pytest.raises(SourceError, match=rf"config\.json.*{complaint}"):
        read_json(path)


def test_a_huge_file_is_not_read(tmp_path):
    with (path := tmp_path / "config.json").open("wb") as file:
        file.truncate(MAX_BYTES + 1)

    with pytest.raises(SourceError, match="is over 256 MiB"):
        read_json(path)


def test_a_git_lfs_pointer_is_no_text_whatever_its_name(tmp_path):
    pointer = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 9\n"
    (tmp_path / "order.txt").write_text(pointer)

    with pytest.raises(SourceError, match="git lfs pull"):
        read_text(tmp_path / "order.txt")
