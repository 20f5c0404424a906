import pickle

import msgpack
import numpy as np
import pytest

from hubport.errors import SourceError
from hubport.formats.flax_file import read_flax_file
from tests.formats.support import flax_array, flax_chunks, peak_bytes

VALUES = np.arange(12, dtype=np.float32).reshape(4, 3)
CHUNKED = flax_chunks(VALUES, 5)
WHOLE = msgpack.packb({"a": {"b": flax_array(VALUES), "c": CHUNKED}, "step": 300})


@pytest.fixture
def read(tmp_path):
    def read(content):
        path = tmp_path / "flax_model.msgpack"
        path.write_bytes(content if isinstance(content, bytes) else msgpack.packb(content))
        return read_flax_file(path)

    return read


def extension(*fields):
    return {"a": msgpack.ExtType(1, msgpack.packb(fields))}


def test_rows_are_read_across_chunks(read):
    tensors = read(WHOLE)

    assert list(tensors) == ["a/b", "a/c", "step"]
    assert tensors["a/c"].rows(1, 4).tolist() == VALUES[1:].tolist()
    assert tensors["step"].read() == 300


def test_a_large_array_is_indexed_unread_and_streamed_in_blocks(read, tmp_path):
    read({"a": flax_array(np.ones((4096, 2048), np.float32))})
    path = tmp_path / "flax_model.msgpack"

    assert peak_bytes(lambda: read_flax_file(path)) < 1 << 20
    assert peak_bytes(lambda: [each.sum() for each in read_flax_file(path)["a"].blocks()]) < 9 << 20


def test_a_file_that_is_cut_anywhere_is_refused(read):
    for size in range(1, len(WHOLE)):
        with pytest.raises(SourceError, match="is truncated"):
            read(WHOLE[:size])


REFUSALS = {
    "not a Flax file": pickle.dumps({"a": 1}),
    "Git LFS pointer": b"version https://git-lfs.github.com/spec/v1\n",
    "goes on after": WHOLE + b"\0",
    "starts no value": b"\x81\xa1a\xc1",
    "not UTF-8": b"\x81\xa1\xff\x00",
    "key is repeated": b"\x82\xa1a\x00\xa1a\x00",
    "holds a/b twice": {"a": {"b": 1}, "a/b": 2},
    "no array of numbers at a": {"a": "text"},
    "extension type 2": {"a": msgpack.ExtType(2, b"")},
    "unsupported type 'object'": extension([1], "object", bytes(8)),
    "does not fit its bytes": extension([1 << 40], "float32", bytes(8)),
    "not a shape, a type and its bytes": extension([1], "float32"),
    "lacks a chunk": {"a": CHUNKED | {"chunks": {"1": flax_array(VALUES)}}},
    "more than 1,000 bytes": {"a" * 600: {"b" * 600: 1}},
    "more than 32 levels": b"\x81\xa1a" * 10_000,
}


@pytest.mark.parametrize("refusal", REFUSALS)
def test_each_fault_is_named(read, refusal):
    with pytest.raises(SourceError, match=refusal):
        read(REFUSALS[refusal])
