"""Each reader taken to its end, so that any fault in a file shows. Imports no framework."""

from contextlib import contextmanager
from unittest import mock

from hubport.formats import leveldb_table, tf_bundle, zip_archive
from hubport.formats.flax_file import read_flax_file
from hubport.formats.hdf5 import read_hdf5
from hubport.formats.safetensors_file import read_safetensors
from hubport.formats.tensor import Tensor
from hubport.formats.tf_bundle import read_bundle
from hubport.formats.tf_graph import read_meta_graph
from hubport.formats.torch_file import StandIn, read_torch_file

BLOCKS_READ = 2


class _AnyChecksum(int):
    def __new__(cls, *_):
        return super().__new__(cls)

    def __ne__(self, other):
        return False


@contextmanager
def without_checksums():
    """Whoever crafts a file computes them anew."""
    with (
        mock.patch.object(zip_archive, "crc32", _AnyChecksum),
        mock.patch.object(leveldb_table, "masked", _AnyChecksum),
        mock.patch.object(tf_bundle, "masked", _AnyChecksum),
    ):
        yield


def exercise(tensors):
    for tensor in tensors:
        for _, block in zip(range(BLOCKS_READ), tensor.blocks(), strict=False):
            assert (block.dtype, block.shape[1:]) == (tensor.dtype, tensor.shape[1:])
        if tensor.shape and not tensor.size:
            assert tensor.read().shape == tensor.shape


def tensors_in(saved):
    pending, seen = [saved], set()
    while pending:
        if id(value := pending.pop()) in seen:
            continue
        seen.add(id(value))
        if isinstance(value, Tensor):
            yield value
        elif isinstance(value, StandIn):
            pending += [value.args, value.state, value.dict_items, value.list_items]
        elif isinstance(value, dict | list | tuple):
            pending += value.values() if isinstance(value, dict) else value


def read_graph(path):
    for node in read_meta_graph(path).nodes.values():
        assert all(isinstance(text, str) for text in (node.name, node.op, *node.inputs))
        assert all(isinstance(key, str) for key in node.attrs)
        assert node.value is None or node.op == "Const"


_READERS = {
    ".pt": lambda path: exercise(tensors_in(read_torch_file(path))),
    ".index": lambda path: exercise(read_bundle(path.with_suffix("")).tensors.values()),
    ".h5": lambda path: exercise(read_hdf5(path).values()),
    ".safetensors": lambda path: exercise(read_safetensors(path).values()),
    ".msgpack": lambda path: exercise(read_flax_file(path).values()),
    ".meta": read_graph,
}


def read_through(path):
    _READERS[path.suffix](path)
