import hashlib
import json

import numpy as np
import pytest
import torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file

from hubport.errors import SourceError
from hubport.formats.safetensors_file import (
    INDEX_NAME,
    WEIGHTS_NAME,
    read_safetensors,
    write_safetensors,
)
from hubport.formats.tensor import BLOCK_BYTES, Tensor
from hubport.formats.torch_file import read_torch_file
from tests.formats.support import SAFETENSORS_DTYPES, assert_same, peak_bytes, sample, save

UNSHARDED = 1 << 40
MIXED = {
    **{str(dtype): sample(dtype) for dtype in SAFETENSORS_DTYPES},
    "scalar": torch.tensor(2.5),
    "empty": torch.empty(0, 3),
    "größe": torch.arange(3),
}


@pytest.fixture
def mixed(tmp_path_factory):
    return read_torch_file(save(MIXED, tmp_path_factory.mktemp("source") / "model.pt"))


def zeros(count):
    return Tensor.of(np.zeros(count, np.uint8))


def test_library_reads_what_is_written(tmp_path, mixed):
    mixed["transposed"] = Tensor.of(np.arange(6).reshape(2, 3).T)
    assert list(write_safetensors(mixed, tmp_path, max_shard_bytes=UNSHARDED)) == [WEIGHTS_NAME]

    loaded = load_file(tmp_path / WEIGHTS_NAME)
    assert loaded.keys() == mixed.keys()
    for name, tensor in loaded.items():
        assert_same(mixed[name], tensor)
    with safe_open(tmp_path / WEIGHTS_NAME, "pt") as opened:
        assert opened.metadata() == {"format": "pt"}


def test_every_tensor_is_aligned(tmp_path, mixed):
    write_safetensors(mixed, tmp_path, max_shard_bytes=UNSHARDED)
    content = (tmp_path / WEIGHTS_NAME).read_bytes()
    data_start = 8 + int.from_bytes(content[:8], "little")
    header = json.loads(content[8:data_start])
    for name, tensor in mixed.items():
        assert (data_start + header[name]["data_offsets"][0]) % tensor.dtype.itemsize == 0


@pytest.mark.parametrize("limit", [200, UNSHARDED])
def test_hashes_cover_every_file_and_repeat(tmp_path, mixed, limit):
    counted = []
    hashes = write_safetensors(mixed, tmp_path, max_shard_bytes=limit, advance=counted.append)
    assert hashes == {
        path.name: hashlib.sha256(path.read_bytes()).hexdigest() for path in tmp_path.iterdir()
    }
    assert sum(counted) == sum(tensor.nbytes for tensor in mixed.values())
    assert write_safetensors(mixed, tmp_path, max_shard_bytes=limit) == hashes


def test_shards_fill_in_order_and_a_large_tensor_stands_alone(tmp_path):
    tensors = {"a": zeros(25), "b": zeros(6), "c": zeros(4), "d": zeros(1)}
    write_safetensors(tensors, tmp_path, max_shard_bytes=10)
    index = json.loads((tmp_path / INDEX_NAME).read_text())
    assert index["metadata"]["total_size"] == 36
    assert index["weight_map"] == {
        name: f"model-0000{shard}-of-00003.safetensors"
        for name, shard in {"a": 1, "b": 2, "c": 2, "d": 3}.items()
    }


def test_transformers_loads_the_shards(tmp_path):
    from transformers import BertConfig, BertModel

    sizes = {"vocab_size": 50, "hidden_size": 8, "intermediate_size": 16}
    model = BertModel(BertConfig(num_hidden_layers=1, num_attention_heads=2, **sizes))
    model.config.save_pretrained(tmp_path)
    tensors = {name: Tensor.of(value.numpy()) for name, value in model.state_dict().items()}
    assert INDEX_NAME in write_safetensors(tensors, tmp_path, max_shard_bytes=2000)
    loaded = BertModel.from_pretrained(tmp_path)
    torch.testing.assert_close(loaded.state_dict(), model.state_dict(), rtol=0, atol=0)


def test_memory_is_bounded_by_blocks(tmp_path):
    def rows(start, stop):
        return np.full((stop - start, 1024), start, np.float32)

    large = {"large": Tensor((24 << 10, 1024), np.dtype("float32"), rows)}  # 96 MiB
    copy = tmp_path / "copy"
    copy.mkdir()

    def write_and_copy():
        hashes = write_safetensors(large, tmp_path, max_shard_bytes=UNSHARDED)
        stored = read_safetensors(tmp_path / WEIGHTS_NAME)
        assert write_safetensors(stored, copy, max_shard_bytes=UNSHARDED) == hashes

    assert peak_bytes(write_and_copy) < 4 * BLOCK_BYTES


@pytest.mark.parametrize(("shape", "dtype"), [((2, 3), "i4"), ((3, 2), "f4"), ((1, 3), "f4")])
def test_blocks_must_be_as_declared(tmp_path, shape, dtype):
    wrong = Tensor((2, 3), np.dtype("f4"), lambda *_: np.zeros(shape, dtype))
    with pytest.raises(ValueError, match=r"weight was declared as float32 \(2, 3\)"):
        write_safetensors({"weight": wrong}, tmp_path, max_shard_bytes=UNSHARDED)


def test_what_the_format_cannot_hold_is_refused_before_writing(tmp_path):
    tensors = {"wide": Tensor.of(np.zeros(2, np.complex128)), "__metadata__": zeros(1)}
    with pytest.raises(SourceError, match=r"(?s)wide has dtype complex128.*reserves"):
        write_safetensors(tensors, tmp_path, max_shard_bytes=UNSHARDED)
    assert not list(tmp_path.iterdir())


def test_reads_what_the_library_writes(tmp_path):
    save_file(MIXED, tmp_path / WEIGHTS_NAME, metadata={"format": "pt"})
    tensors = read_safetensors(tmp_path / WEIGHTS_NAME)
    assert tensors.keys() == MIXED.keys()
    for name, expected in MIXED.items():
        assert_same(tensors[name], expected)
    assert tensors["größe"].rows(1, 3).tolist() == [1, 2]
    assert len({tensor.location for tensor in tensors.values()}) == len(MIXED)


def framed(header, data_bytes=0):
    text = header if isinstance(header, bytes) else json.dumps(header).encode()
    return len(text).to_bytes(8, "little") + text + bytes(data_bytes)


def entry(start=0, stop=8, shape=(2,), dtype="F32"):
    return {"dtype": dtype, "shape": shape, "data_offsets": [start, stop]}


DAMAGED = {
    "is empty": b"",
    "a Git LFS pointer": b"version https://git-lfs.github.com/spec/v1\n",
    "declares a header of more than": (1 << 60).to_bytes(8, "little") + b"{}",
    "truncated: it ends after 20 bytes": framed({"a": entry()})[:20],
    "truncated": framed({"a": entry()}, 7),
    "header cannot be read": framed(b'{"a":' + b"[" * 100_000),
    "repeated": framed(b'{"a":{},"a":{}}'),
    "malformed": framed({"a": entry(shape=(-2, -1))}, 8),
    "unsupported dtype 'F4'": framed({"a": entry(dtype="F4")}, 8),
    "does not match its shape": framed({"a": entry(shape=(3,))}, 8),
    "overlaps": framed({"a": entry(), "b": entry(4, 12)}, 12),
    "follows a gap": framed({"a": entry(4, 12)}, 12),
    "2 bytes follow": framed({"a": entry()}, 10),
}


@pytest.mark.parametrize("cause", DAMAGED)
def test_damaged_file(tmp_path, cause):
    (tmp_path / WEIGHTS_NAME).write_bytes(DAMAGED[cause])
    with pytest.raises(SourceError, match=f"{WEIGHTS_NAME} .*{cause}"):
        read_safetensors(tmp_path / WEIGHTS_NAME)
