"""Datasets read as h5py wrote them, and nothing outside the file is followed."""

import h5py
import numpy as np
import pytest
from ml_dtypes import bfloat16

from hubport import SourceError
from hubport.formats.hdf5 import read_hdf5

TABLE = np.arange(24, dtype="float32").reshape(6, 4)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.h5"


@pytest.mark.parametrize(
    ("stored", "options", "expected"),
    [
        (TABLE, {}, TABLE),
        (TABLE.astype("float16"), {}, TABLE.astype("float16")),
        (TABLE.astype(bfloat16).view("V2"), {}, TABLE.astype(bfloat16)),
        (TABLE.astype(">f4"), {}, TABLE),
        (TABLE, {"chunks": (4, 3), "compression": "gzip"}, TABLE),
        (TABLE[:0], {}, TABLE[:0]),
        (np.int64(7), {}, np.array(7)),
    ],
)
def test_a_dataset_reads_as_it_was_written(path, stored, options, expected):
    with h5py.File(path, "w") as file:
        file.create_dataset("layer/dense/kernel:0", data=stored, **options)

    [(name, tensor)] = read_hdf5(path).items()

    assert name == "layer/dense/kernel:0"
    np.testing.assert_array_equal(tensor.read(), expected, strict=True)
    if expected.shape:
        np.testing.assert_array_equal(tensor.rows(2, 5), expected[2:5])


def add_virtual(file):
    layout = h5py.VirtualLayout(TABLE.shape, TABLE.dtype)
    layout[:] = h5py.VirtualSource("other.h5", "table", TABLE.shape)
    file.create_virtual_dataset("odd", layout)


@pytest.mark.parametrize(
    ("add", "cause"),
    [
        (lambda file: file.update(odd=h5py.SoftLink("/table")), "link at odd"),
        (lambda file: file.update(odd=h5py.ExternalLink("other.h5", "/")), "link at odd"),
        (lambda file: file.create_dataset("odd", (2,), "f4", external="raw"), "odd in external"),
        (add_virtual, "odd in external or virtual"),
        (lambda file: file.update(odd="text"), "no array of numbers at odd"),
        (lambda file: file.create_dataset("odd", (1 << 30,), "f4"), "odd were never written"),
    ],
)
def test_what_is_not_numbers_in_the_file_is_refused(path, add, cause):
    with h5py.File(path, "w") as file:
        file["table"] = TABLE
        add(file)

    with pytest.raises(SourceError, match=cause):
        read_hdf5(path)


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda content: content[:-10], "is truncated"),
        (lambda content: content.replace(b"TREE", b"BUSH"), "is damaged"),
        (lambda content: b"version https://git-lfs.github.com/spec/v1", "Git LFS pointer"),
    ],
)
def test_damage_is_named(path, spoil, cause):
    with h5py.File(path, "w") as file:
        file["table"] = TABLE
    path.write_bytes(spoil(path.read_bytes()))

    with pytest.raises(SourceError, match=cause):
        read_hdf5(path)
