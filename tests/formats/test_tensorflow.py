"""Bundles and graphs that TensorFlow wrote read as they do in TensorFlow, or are refused."""

import pickle
import shutil

import numpy as np
import pytest

from hubport import SourceError
from hubport.formats.leveldb_table import MalformedError, read_table
from hubport.formats.source_file import SourceFile
from hubport.formats.tensor import Tensor
from hubport.formats.tf_bundle import joined, read_bundle
from hubport.formats.tf_graph import read_meta_graph, read_saved_model
from hubport.formats.tf_objects import read_object_graph
from hubport.formats.tf_paths import bundle_prefix
from tests.formats.crafting import FLOAT32, ONE_RESTART, message, shape, table

PREFIX = "model.ckpt-7"
FIRST_SHARD, SECOND_SHARD = (f"{PREFIX}.data-0000{n}-of-00002" for n in range(2))


@pytest.fixture(scope="module")
def made(forged):
    return forged("tensorflow_formats")


@pytest.fixture(scope="module")
def found(made):
    return pickle.loads((made / "found.pickle").read_bytes())


@pytest.fixture
def copy(made, tmp_path):
    return shutil.copytree(made / "sharded", tmp_path / "moved")


def flip(path, position):
    content = bytearray(path.read_bytes())
    content[position] ^= 1
    path.write_bytes(content)


@pytest.mark.parametrize("kind", ["plain", "sharded", "partitioned", "long"])
def test_a_bundle_reads_as_in_tensorflow(made, found, kind):
    bundle = read_bundle(made / kind / PREFIX)

    assert {*bundle.tensors, *bundle.strings, *bundle.opaque} == set(found[kind])
    for name, tensor in bundle.tensors.items():
        np.testing.assert_array_equal(tensor.read(), found[kind][name], strict=True)
    assert bundle.strings == {name: found[kind][name] for name in bundle.strings}


def test_only_scalar_strings_are_read(made):
    bundle = read_bundle(made / "plain" / PREFIX)

    assert (list(bundle.strings), bundle.opaque) == (["text"], ["texts"])


def test_rows_are_read_across_slices(made, found):
    bundle = read_bundle(made / "partitioned" / PREFIX)

    assert bundle.partitioned == {"rows": 3, "columns": 3}
    for name, start, stop in [("rows", 6000, 14000), ("columns", 1, 3)]:
        expected = found["partitioned"][name][start:stop]
        np.testing.assert_array_equal(bundle.tensors[name].rows(start, stop), expected)


@pytest.mark.parametrize("second_start", [1, 3])
def test_slices_that_do_not_tile_are_refused(second_start):
    piece = Tensor.of(np.zeros(2))

    with pytest.raises(MalformedError, match="overlap or leave gaps"):
        joined((4,), [((0,), piece), ((second_start,), piece)])


@pytest.mark.parametrize(
    "name", [PREFIX, f"{PREFIX}.index", f"{PREFIX}.meta", SECOND_SHARD, "checkpoint"]
)
def test_any_file_leads_to_the_prefix_even_after_a_move(copy, name):
    assert bundle_prefix(copy / name) == copy / PREFIX


def test_other_paths_have_no_prefix(made):
    assert [bundle_prefix(made / name) for name in ("found.pickle", "plain", "absent")] == [
        None
    ] * 3


@pytest.mark.parametrize(
    ("spoil", "name", "cause"),
    [
        (lambda path: path.unlink(), SECOND_SHARD, f"missing its data shard {SECOND_SHARD}"),
        (lambda path: path.write_bytes(b"short"), SECOND_SHARD, f"{SECOND_SHARD} is truncated"),
        (lambda path: path.unlink(), f"{PREFIX}.index", "index .* is missing"),
        (lambda path: path.write_bytes(path.read_bytes()[:-9]), f"{PREFIX}.index", "truncated"),
        (lambda path: path.write_text("version https://git-lfs"), f"{PREFIX}.index", "LFS"),
        (lambda path: flip(path, 12), f"{PREFIX}.index", "CRC32C"),
    ],
)
def test_damage_is_named_on_opening(copy, spoil, name, cause):
    spoil(copy / name)

    with pytest.raises(SourceError, match=cause):
        read_bundle(copy / PREFIX)


def test_a_flipped_bit_is_found_whichever_rows_are_read(copy):
    flip(copy / FIRST_SHARD, -1)
    tensor = read_bundle(copy / PREFIX).tensors["on_0"]

    with pytest.raises(SourceError, match="on_0 fails its CRC32C"):
        tensor.rows(0, 1)


def test_a_snappy_block_is_expanded(tmp_path):
    # 22 bytes: six as they are, a copy of eight from two back, and eight as they are.
    data = b"\x16" + b"\x14\0\1\x0akab" + b"\x11\2" + b"\x1c" + ONE_RESTART
    (path := tmp_path / "table").write_bytes(table(data, snappy=True))

    assert read_table(SourceFile(path)) == {b"k": b"ab" * 5}


def test_constants_have_the_values_that_tensorflow_computes(made, found):
    nodes = read_meta_graph(made / "graph.meta").nodes

    for name, expected in found["graph"].items():
        np.testing.assert_array_equal(nodes[name].value, expected, strict=True)


def test_nodes_have_their_inputs_and_attributes(made):
    graph = read_meta_graph(made / "graph.meta")
    product = graph.nodes["product"]

    assert (product.op, product.inputs, product.value) == ("MatMul", ("given", "float32"), None)
    assert product.attrs["transpose_b"] is True
    assert graph.producer("given:0").op == "Placeholder"


def test_a_saved_model_has_its_functions_and_the_names_of_its_variables(made):
    functions = read_saved_model(made / "saved").functions.values()
    [variable] = read_object_graph(read_bundle(made / "saved/variables/variables")).variables

    assert "Tanh" in {node.op for function in functions for node in function.nodes.values()}
    assert (variable.name, variable.owner) == ("layer/scale", "model")


def test_a_cut_graph_is_refused(made, tmp_path):
    (cut := tmp_path / "cut.meta").write_bytes((made / "graph.meta").read_bytes()[:-20])

    with pytest.raises(SourceError, match="is damaged"):
        read_meta_graph(cut)


def graph_of(path, *node):
    path.write_bytes(message((2, message((1, message(*node))))))
    return read_meta_graph(path)


def test_a_name_that_is_not_text_is_refused(tmp_path):
    with pytest.raises(SourceError, match="is damaged"):
        graph_of(tmp_path / "odd.meta", (1, b"\xff"), (2, b"Const"))


def test_a_constant_is_not_padded_without_end(tmp_path):
    tensor = message((1, FLOAT32), (2, shape(1 << 28)), (5, bytes(8)))
    value = message((1, b"value"), (2, message((8, tensor))))
    graph = graph_of(tmp_path / "vast.meta", (1, b"vast"), (2, b"Const"), (5, value))

    assert graph.nodes["vast"].value is None
