"""Whatever the libraries write is read back, and anything else is read or refused."""

import io
import pickle
import shutil
from contextlib import suppress
from unittest import mock

import h5py
import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from safetensors.numpy import load_file, save_file

from hubport.errors import SourceError
from hubport.formats import tensor
from hubport.formats.flax_file import read_flax_file
from hubport.formats.hdf5 import read_hdf5
from hubport.formats.safetensors_file import read_safetensors, write_safetensors
from hubport.formats.tensor import Tensor
from hubport.formats.torch_file import read_torch_file
from hubport.formats.unpickler import unpickle
from tests.formats.reading import read_through, without_checksums
from tests.formats.support import sample, save, save_flax

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=60)

KEYS = st.none() | st.booleans() | st.integers(-(2**63), 2**63) | st.text() | st.binary()
VALUES = st.recursive(
    KEYS | st.integers() | st.floats(allow_nan=False) | st.frozensets(KEYS),
    lambda inner: (
        st.lists(inner, max_size=4)
        | st.tuples(inner, inner)
        | st.dictionaries(KEYS, inner, max_size=4)
    ),
    max_leaves=12,
)
WEIGHTS = st.dictionaries(
    st.text(st.characters(exclude_categories=["Cs"], exclude_characters="/.\0"), min_size=1),
    arrays.arrays(
        st.sampled_from(["?", "u1", "i2", "i8", "f2", "f4", "f8"]).map(np.dtype),
        arrays.array_shapes(min_dims=0, max_dims=3, min_side=0, max_side=4),
    ),
    max_size=5,
)
SPLICES = st.lists(
    st.tuples(st.integers(0, 1 << 16), st.binary(min_size=1, max_size=3)), min_size=1, max_size=3
)


def described(weights):
    return {name: (each.dtype, each.shape, each.tobytes()) for name, each in weights.items()}


def values_of(tensors):
    return {name: each.read() for name, each in tensors.items()}


@seeded
@given(VALUES, st.integers(0, 5))
def test_plain_values_unpickle_as_they_were(value, protocol):
    assert unpickle(io.BytesIO(pickle.dumps(value, protocol))) == value


@seeded
@given(WEIGHTS, st.integers(1, 300), st.integers(1, 64))
def test_any_weights_are_written_as_the_library_reads_them(
    tmp_path_factory, weights, shard_bytes, block_bytes
):
    folder = tmp_path_factory.mktemp("written")
    tensors = {name: Tensor.of(values) for name, values in weights.items()}
    with mock.patch.object(tensor, "BLOCK_BYTES", block_bytes):
        write_safetensors(tensors, folder, max_shard_bytes=shard_bytes)

    shards = [load_file(path) for path in folder.glob("*.safetensors")]
    assert described({k: v for shard in shards for k, v in shard.items()}) == described(weights)
    assert all(sum(v.nbytes for v in s.values()) <= shard_bytes or len(s) == 1 for s in shards)


def save_hdf5(weights, path):
    with h5py.File(path, "w") as file:
        file.update(weights)


def save_torch(weights, path):
    torch.save({name: torch.tensor(values) for name, values in weights.items()}, path)


@pytest.mark.parametrize(
    ("write", "read"),
    [
        (save_file, read_safetensors),
        (save_hdf5, read_hdf5),
        (save_torch, read_torch_file),
        (save_flax, read_flax_file),
    ],
    ids=["safetensors", "HDF5", "torch", "Flax"],
)
@seeded
@given(WEIGHTS)
def test_any_weights_are_read_as_the_library_wrote_them(tmp_path_factory, write, read, weights):
    write(weights, path := tmp_path_factory.getbasetemp() / "weights")

    assert described(values_of(read(path))) == described(weights)


@pytest.fixture(scope="module")
def sound(forged, tmp_path_factory):
    folder = shutil.copytree(forged("tensorflow_formats"), tmp_path_factory.mktemp("sound") / "all")
    matrix = sample(torch.float32)
    save([matrix, matrix.T, {"lr": np.float64(0.1)}], folder / "legacy.pt", "legacy")
    save([matrix, matrix[1:], {"lr": np.float64(0.1)}], folder / "zip.pt")
    save_file({"a": matrix.numpy(), "b": np.arange(2)}, folder / "model.safetensors")
    save_flax({"a": matrix.numpy(), "b": np.arange(2)}, folder / "flax_model.msgpack")
    return folder


@pytest.mark.parametrize(
    "name",
    [
        *("legacy.pt", "zip.pt", "model.safetensors", "flax_model.msgpack", "graph.meta"),
        *("plain/model.ckpt-7.index", "partitioned/model.ckpt-7.index"),
    ],
)
@pytest.mark.filterwarnings("ignore:invalid .*escape sequence")
@settings(seeded, max_examples=150)
@given(SPLICES)
def test_changed_bytes_behind_valid_checksums_are_read_or_refused(sound, name, splices):
    changed = bytearray(whole := (path := sound / name).read_bytes())
    for position, content in splices:
        changed[position % len(whole) : position % len(whole) + len(content)] = content
    path.write_bytes(changed)
    try:
        with without_checksums(), suppress(SourceError):
            read_through(path)
    finally:
        path.write_bytes(whole)


@seeded
@given(st.integers(0, 6 * 5 * 4 * 8 - 1), st.integers(0, 5), st.integers(1, 6), st.booleans())
def test_a_flipped_bit_is_found_whichever_part_of_a_storage_is_used(
    tmp_path_factory, bit, start, count, is_view
):
    matrix, path = sample(torch.float32, (6, 5)), tmp_path_factory.getbasetemp() / "flipped.pt"
    rows = slice(start, start + count)
    content = bytearray(save(matrix[rows] if is_view else matrix, path).read_bytes())
    content[content.index(matrix.numpy().tobytes()) + bit // 8] ^= 1 << bit % 8
    path.write_bytes(content)
    lazy = read_torch_file(path)

    with pytest.raises(SourceError, match="fails its checksum"):
        lazy.read() if is_view else lazy.rows(start, 6)
