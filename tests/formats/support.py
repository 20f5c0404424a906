import tracemalloc
import zipfile

import msgpack
import torch

from hubport.formats.tensor import Tensor

SAFETENSORS_DTYPES = [
    *(torch.bool, torch.int8, torch.int16, torch.int32, torch.int64),
    *(torch.uint8, torch.uint16, torch.uint32, torch.uint64),
    *(torch.float16, torch.bfloat16, torch.float32, torch.float64, torch.complex64),
    *(torch.float8_e4m3fn, torch.float8_e4m3fnuz, torch.float8_e5m2, torch.float8_e5m2fnuz),
]
LAYOUTS = ["zip", "legacy", "deflated"]


class Call:
    """Pickles as a call of `function`."""

    def __init__(self, function, *args):
        self.reduced = function, args

    def __reduce__(self):
        return self.reduced


def sample(dtype, shape=(3, 5)):
    generator = torch.Generator().manual_seed(0)
    drawn_as = dtype if dtype.is_complex else torch.float32
    values = torch.rand(shape, generator=generator, dtype=drawn_as) * 100
    return values > 50 if dtype == torch.bool else values.to(dtype)


def save(saved, path, layout="zip", **options):
    torch.save(saved, path, _use_new_zipfile_serialization=layout != "legacy", **options)
    if layout == "deflated":
        repack(path, compression=zipfile.ZIP_DEFLATED)
    return path


def repack(path, edits=None, compression=zipfile.ZIP_STORED):
    """`edits` maps the end of an entry's name to a function of its bytes. None drops the entry."""
    with zipfile.ZipFile(path) as archive:
        entries = {name: archive.read(name) for name in sorted(archive.namelist())}
    with zipfile.ZipFile(path, "w", compression, compresslevel=1) as archive:
        for name, content in entries.items():
            for suffix, edit in (edits or {}).items():
                if name.endswith(suffix):
                    content = edit(content)
            if content is not None:
                archive.writestr(name, content)
    return path


def replacing(old, new):
    def edit(content):
        assert old in content
        return content.replace(old, new)

    return edit


def raw_bytes(tensor):
    dense = torch.empty(tensor.numel(), dtype=tensor.dtype).copy_(tensor.detach().reshape(-1))
    return dense.view(torch.uint8).numpy().tobytes() if dense.numel() else b""


def assert_same(lazy, expected):
    assert isinstance(lazy, Tensor)
    assert f"torch.{lazy.dtype.name}" == str(expected.dtype)
    values = lazy.read()
    assert values.dtype == lazy.dtype
    assert values.shape == lazy.shape == tuple(expected.shape)
    assert values.tobytes() == raw_bytes(expected)


def peak_bytes(run):
    tracemalloc.start()
    try:
        run()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def flax_array(values):
    fields = (values.shape, values.dtype.name, values.tobytes())
    return msgpack.ExtType(1, msgpack.packb(fields))


def flax_chunks(values, size):
    flat = values.reshape(-1)
    chunks = [flax_array(flat[start : start + size]) for start in range(0, flat.size, size)]
    return {
        "__msgpack_chunked_array__": True,
        "shape": {str(axis): length for axis, length in enumerate(values.shape)},
        "chunks": {str(number): chunk for number, chunk in enumerate(chunks)},
    }


def save_flax(weights, path):
    """As Flax would, if its limit for a chunk were five values."""
    tree = {k: flax_chunks(v, 5) if v.size > 5 else flax_array(v) for k, v in weights.items()}
    path.write_bytes(msgpack.packb(tree))
