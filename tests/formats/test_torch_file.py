import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from hubport.formats import view
from hubport.formats.torch_file import StandIn, is_torch_file, read_torch_file
from tests.formats.support import (
    LAYOUTS,
    SAFETENSORS_DTYPES,
    assert_same,
    peak_bytes,
    raw_bytes,
    repack,
    replacing,
    sample,
    save,
)

every_layout = pytest.mark.parametrize("layout", LAYOUTS)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.pt"


@every_layout
@pytest.mark.parametrize("protocol", [1, 2, 3, 4, 5])
def test_state_dict_matches_torch_load(path, layout, protocol):
    model = torch.nn.Sequential(torch.nn.Linear(4, 3), torch.nn.BatchNorm1d(3))
    save({"model": model.state_dict(), "step": 7}, path, layout, pickle_protocol=protocol)

    saved, expected = read_torch_file(path), torch.load(path, weights_only=False)

    assert is_torch_file(path)
    assert saved["step"] == 7
    assert list(saved["model"]) == list(expected["model"])
    for name, tensor in expected["model"].items():
        assert_same(saved["model"][name], tensor)


@every_layout
@pytest.mark.parametrize("dtype", [*SAFETENSORS_DTYPES, torch.complex128], ids=str)
def test_dtypes(path, layout, dtype):
    matrix = sample(dtype)
    tensors = [matrix, matrix.T, matrix[1:, 2], matrix[2, 3], torch.empty(0, 4, dtype=dtype)]
    for lazy, expected in zip(read_torch_file(save(tensors, path, layout)), tensors, strict=True):
        assert_same(lazy, expected)


@every_layout
def test_parameters_and_tensors_with_attributes(path, layout):
    values = sample(torch.float32)
    tensors = [torch.nn.Parameter(values), torch.nn.Parameter(values), values.clone()]
    tensors[1].note = tensors[2].note = "tagged"
    first, second, third = read_torch_file(save(tensors, path, layout))
    for lazy in (first, second, third):
        assert_same(lazy, values)


@every_layout
def test_whole_module_is_a_stand_in_that_holds_its_tensors(path, layout):
    module = torch.nn.Linear(2, 3)
    saved = read_torch_file(save(module, path, layout))
    assert isinstance(saved, StandIn)
    assert saved.name == "torch.nn.modules.linear.Linear"
    assert_same(saved.state["_parameters"]["weight"], module.weight)


@every_layout
def test_location_is_equal_only_for_the_same_view_of_the_same_storage(path, layout):
    square = sample(torch.float32, (4, 4))
    tensors = [square.detach(), square, square.T, square[:2], square[2:], square.clone()]
    tied, *distinct = (lazy.location for lazy in read_torch_file(save(tensors, path, layout)))
    elsewhere = read_torch_file(save(square, path.with_name("other.pt"), layout))
    assert tied == distinct[0]
    assert len({*distinct, elsewhere.location}) == 6


@every_layout
@settings(derandomize=True, database=None, deadline=None, max_examples=100)
@given(
    axes=st.lists(st.tuples(st.integers(0, 5), st.integers(0, 30)), max_size=4),
    offset=st.integers(0, 20),
    dtype=st.sampled_from([torch.int16, torch.bfloat16, torch.float64]),
    window=st.sampled_from([8, 64, 1 << 20]),
    rows=st.tuples(st.integers(0, 6), st.integers(0, 6)),
)
def test_any_view_matches_torch_load(tmp_path_factory, layout, axes, offset, dtype, window, rows):
    shape, strides = [length for length, _ in axes], [stride for _, stride in axes]
    path = tmp_path_factory.getbasetemp() / "view.pt"
    save(sample(dtype, (512,)).as_strided(shape, strides, offset), path, layout)
    lazy, expected = read_torch_file(path), torch.load(path)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(view, "BLOCK_BYTES", window)
        assert_same(lazy, expected)
        if shape:
            assert lazy.rows(*rows).tobytes() == raw_bytes(expected[slice(*rows)])


def test_tensor_saved_on_a_gpu(path):
    values = sample(torch.float16)
    repack(save(values, path), {"data.pkl": replacing(b"\x03\0\0\0cpu", b"\x06\0\0\0cuda:3")})
    assert_same(read_torch_file(path), values)


def test_legacy_storage_that_is_a_part_of_another(path):
    save(torch.arange(9.0)[1:3], path, "legacy")
    part = b"Vpart\nK\x04K\x05\x87"  # ("part", 4, 5): a key, a start and a size.
    path.write_bytes(replacing(b"K\tNt", b"K\t" + part + b"t")(path.read_bytes()))
    assert read_torch_file(path).read().tolist() == [5, 6]


@pytest.mark.parametrize(
    ("dtype", "word"), [(torch.bfloat16, "u2"), (torch.int64, "u8"), (torch.complex64, "u4")]
)
def test_big_endian_file(path, dtype, word):
    edits = {
        "byteorder": lambda _: b"big",
        "data/0": lambda data: np.frombuffer(data, word).byteswap().tobytes(),
    }
    repack(save(sample(dtype).T, path), edits)
    assert_same(read_torch_file(path), torch.load(path))
    assert_same(read_torch_file(path), sample(dtype).T)


def test_file_saved_without_checksums(path):
    torch.serialization.set_crc32_options(False)
    try:
        save(sample(torch.float32), path)
    finally:
        torch.serialization.set_crc32_options(True)
    assert_same(read_torch_file(path), sample(torch.float32))


@every_layout
def test_rows_cost_memory_only_for_those_rows(path, layout):
    matrix = torch.zeros(4096, 2048)  # 32 MiB
    save([matrix, matrix.T], path, layout)
    peak = peak_bytes(lambda: [lazy.rows(2000, 2002) for lazy in read_torch_file(path)])
    assert peak < 4 << 20


@every_layout
def test_threads_read_at_once_and_leave_no_handle_open(path, layout):
    matrix = sample(torch.float32, (256, 512))
    lazy = read_torch_file(save(matrix, path, layout))
    with ThreadPoolExecutor(4) as pool:
        rows = list(pool.map(lambda row: lazy.rows(row, row + 1), range(256)))
    assert np.array_equal(np.concatenate(rows), matrix.numpy())
    assert str(path) not in [handle.path for handle in psutil.Process().open_files()]


def test_reading_does_not_import_torch(path):
    save(sample(torch.bfloat16), path)
    script = (
        "import pathlib, sys; from hubport.formats.torch_file import read_torch_file;"
        "print(read_torch_file(pathlib.Path(sys.argv[1])).read().shape, 'torch' in sys.modules)"
    )
    output = subprocess.check_output([sys.executable, "-c", script, path], text=True)
    assert output.strip() == "(3, 5) False"
