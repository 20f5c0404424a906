import gzip
import random
import zipfile

import numpy as np
import pytest
import torch

from hubport.errors import SourceError
from hubport.formats import tensor, torch_file, torch_tensors, unpickler
from hubport.formats.tensor import Tensor
from hubport.formats.torch_file import is_torch_file, read_torch_file
from tests.formats.support import LAYOUTS, repack, replacing, sample, save

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::DeprecationWarning")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.pt"


def assert_refused(path, cause):
    with pytest.raises(SourceError) as refusal:
        read_torch_file(path)
    assert refusal.value.message.startswith(str(path))
    assert cause in refusal.value.message.removeprefix(str(path))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "is empty"),
        (b"\n<!DOCTYPE html><title>Sign in</title>", "an HTML page"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:00", "a Git LFS pointer"),
        (gzip.compress(b"model", mtime=0), "a gzip archive"),
        (b"\x80\x02}q\x00.", "not a PyTorch checkpoint"),
    ],
)
def test_wrong_kind_of_file(path, content, cause):
    path.write_bytes(content)
    assert not is_torch_file(path)
    assert_refused(path, cause)


def test_other_zip(tmp_path):
    np.savez(tmp_path / "arrays.npz", np.ones(3))
    assert not is_torch_file(tmp_path / "arrays.npz")
    assert_refused(tmp_path / "arrays.npz", "not one PyTorch checkpoint")


def test_missing_file_and_folder(path):
    for unreadable in (path, path.parent):
        assert not is_torch_file(unreadable)
        assert_refused(unreadable, "cannot be read")


def test_torchscript(path):
    torch.jit.trace(torch.nn.Linear(2, 2), torch.ones(2)).save(str(path))
    assert_refused(path, "TorchScript")


@pytest.mark.parametrize("layout", ["zip", "legacy"])
def test_truncation_anywhere_is_found_on_opening(path, layout):
    whole = save({"weight": sample(torch.float32)}, path, layout).read_bytes()
    for size in range(64, len(whole)):
        path.write_bytes(whole[:size])
        assert is_torch_file(path)
        assert_refused(path, "truncated")


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: torch.eye(3).to_sparse(), "sparse"),
        (lambda: torch.eye(3).to_sparse_csr(), "sparse"),
        (lambda: torch.quantize_per_tensor(torch.eye(3), 0.1, 0, torch.qint8), "quantized"),
        (lambda: torch.empty(3, device="meta"), "meta tensor"),
        (lambda: sample(torch.complex64).conj(), "conjugation"),
        (lambda: torch.empty(3, dtype=torch.complex32), "torch.complex32"),
        (lambda: torch.ones(1).expand(1 << 20, 1 << 20), "expands 4 bytes"),
    ],
)
def test_tensor_that_would_be_misread(path, make, cause):
    assert_refused(save({"weight": make()}, path), cause)


@pytest.mark.parametrize(
    ("edits", "cause"),
    [
        ({"data.pkl": replacing(b"K\x03K\x05\x86", b"K\x04K\x05\x86")}, "outside its storage"),
        ({"data.pkl": replacing(b"QK\x00", b"QK\x01")}, "outside its storage"),
        ({"data.pkl": replacing(b"K\x05K\x01\x86", b"K\x05J\xff\xff\xff\xff\x86")}, "impossible"),
        ({"data.pkl": replacing(b"K\x0ft", b"\x8a\x06\0\0\0\0\0\x01t")}, "but has 60"),
        ({"data/0": lambda data: data[:-4]}, "should have 60 bytes"),
        ({"data/0": lambda _: None}, "is missing"),
        ({"byteorder": lambda _: b"middle"}, "byte order"),
    ],
)
def test_inconsistent_zip(path, edits, cause):
    assert_refused(repack(save(sample(torch.float32), path), edits), cause)


def test_unusual_compression(path):
    assert_refused(repack(save([], path), compression=zipfile.ZIP_BZIP2), "compressed by a method")


@pytest.mark.parametrize(
    ("module", "limit", "layout", "cause"),
    [
        (torch_tensors, "MAX_TENSORS", "zip", "more than 300 tensors"),
        (torch_file, "MAX_PICKLE_BYTES", "deflated", "more than 300 bytes"),
        (unpickler, "MAX_PICKLE_BYTES", "legacy", "more than 300 bytes"),
        (unpickler, "MAX_PICKLE_STEPS", "zip", "more than 300 steps"),
    ],
)
def test_limits(path, monkeypatch, module, limit, layout, cause):
    monkeypatch.setattr(module, limit, 300)
    assert_refused(save(list(torch.ones(301)), path, layout), cause)


def test_a_large_file_may_hold_more_tensors_up_to_a_point(path, monkeypatch):
    monkeypatch.setattr(torch_tensors, "MAX_TENSORS", 10)
    monkeypatch.setattr(unpickler, "MAX_PICKLE_STEPS", 500)
    monkeypatch.setattr(torch_tensors, "BYTES_PER_ALLOWANCE", 100)

    assert len(torch_file.read_torch_file(save(list(torch.ones(80)), path))) == 80
    assert_refused(save(list(torch.ones(81)), path), "more than 80 tensors")


def test_flipped_bit_is_found_when_a_storage_is_streamed(path, monkeypatch):
    monkeypatch.setattr(tensor, "BLOCK_BYTES", 20)
    values = sample(torch.float32)
    content = bytearray(save(values, path).read_bytes())
    content[content.index(values.numpy().tobytes())] ^= 1
    path.write_bytes(content)

    lazy = read_torch_file(path)
    for read in (lazy.read, lambda: list(lazy.blocks())):
        with pytest.raises(SourceError, match="fails its checksum"):
            read()


def test_file_that_is_overwritten_after_opening(path):
    lazy = read_torch_file(save(torch.ones(3), path))
    save(torch.zeros(300), path)
    with pytest.raises(SourceError, match="changed while it was being read"):
        lazy.read()


@pytest.mark.parametrize("layout", LAYOUTS)
def test_random_damage_is_read_or_refused(path, layout):
    matrix = sample(torch.float32)
    whole = save([matrix, matrix.T, {"lr": np.float64(0.1)}, {1}], path, layout).read_bytes()
    generator = random.Random(0)
    refused = 0
    for _ in range(1000):
        content = bytearray(whole)
        content[generator.randrange(len(content))] = generator.randrange(256)
        path.write_bytes(content)
        try:
            saved = read_torch_file(path)
            for item in saved if isinstance(saved, list) else []:
                if isinstance(item, Tensor):
                    assert item.read().shape == item.shape
        except SourceError:
            refused += 1
    assert refused > 100
