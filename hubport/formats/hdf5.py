"""The datasets of an HDF5 file, as lazy tensors. Nothing outside the file is ever followed."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from hubport.formats.source_file import SourceFile
from hubport.formats.tensor import Array, Tensor, dtype_named
from hubport.formats.view import MAX_TENSORS, View, is_shape, lazy_tensor

MAX_EXPANSION = 1_100
"""How many times larger than the file its datasets may be: a little more than gzip can reach."""

_SIGNATURE = b"\x89HDF\r\n\x1a\n"
_BUILT_IN_FILTERS = {
    h5py.h5z.FILTER_DEFLATE,
    h5py.h5z.FILTER_FLETCHER32,
    h5py.h5z.FILTER_LZF,
    h5py.h5z.FILTER_SHUFFLE,
}


def read_hdf5(path: Path) -> dict[str, Tensor]:
    """Every dataset, by its full path with no leading slash."""
    file = SourceFile(path)
    if not file.head().startswith(_SIGNATURE):
        raise file.wrong_kind("an HDF5 file")
    with _opened(file) as root:
        tensors = {name: _tensor(file, name, dataset) for name, dataset in _datasets(file, root)}
    if sum(tensor.nbytes for tensor in tensors.values()) > MAX_EXPANSION * file.size:
        raise file.damaged("it declares far more data than it could hold")
    return tensors


@contextmanager
def _opened(file: SourceFile) -> Iterator[Any]:
    with file.open() as stream:
        try:
            with h5py.File(stream, "r") as root:
                yield root
        except (OSError, KeyError, OverflowError, RuntimeError, TypeError, ValueError) as error:
            if "truncated file" in str(error):
                raise file.truncated() from error
            raise file.damaged(str(error)) from error


def _datasets(file: SourceFile, root: Any) -> Iterator[tuple[str, Any]]:
    links: list[tuple[bytes, int]] = []
    root.id.links.visit(lambda name, link: links.append((name, link.type)), info=True)
    if len(links) > MAX_TENSORS:
        raise file.refusal(f"has more than {MAX_TENSORS:,} entries")
    for raw_name, kind in links:
        name = raw_name.decode()
        if kind != h5py.h5l.TYPE_HARD:
            raise file.refusal(f"has a soft or external link at {name}, which is never followed")
        if isinstance(member := root[name], h5py.Dataset):
            yield name, member


def _tensor(file: SourceFile, name: str, dataset: Any) -> Tensor:
    layout = dataset.id.get_create_plist()
    if dataset.is_virtual or layout.get_external_count():
        raise file.refusal(f"keeps {name} in external or virtual storage, which is never read")
    # For any other filter, the library would look for a plug-in to load.
    if {layout.get_filter(n)[0] for n in range(layout.get_nfilters())} - _BUILT_IN_FILTERS:
        raise file.refusal(f"compresses {name} with a filter that needs a plug-in")
    shape, stored = dataset.shape, dataset.dtype
    # HDF5 has no bfloat16, so Keras leaves two opaque bytes.
    is_bfloat16 = stored == np.dtype("V2")
    dtype = dtype_named("bfloat16") if is_bfloat16 else stored.newbyteorder("=")
    if not is_shape(shape) or (dtype.kind not in "biufc" and not is_bfloat16):
        raise file.refusal(f"holds no array of numbers at {name}")
    view = View.contiguous(dtype, shape)
    if view.nbytes and not dataset.id.get_storage_size():
        raise file.damaged(f"the values of {name} were never written")

    offset = dataset.id.get_offset()
    if offset is not None and stored.isnative and _is_plain(dataset):
        span = file.span(offset, view.nbytes)
        return lazy_tensor(view, span, origin=(file.real_path, offset))

    def rows(start: int, stop: int) -> Array:
        with _opened(file) as root:
            values = np.asarray(root[name][slice(start, stop) if shape else ()])
        return values.view(dtype) if is_bfloat16 else values.astype(dtype, copy=False)

    return Tensor(shape, dtype, rows)


def _is_plain(dataset: Any) -> bool:
    """Whether the stored bytes are numpy's own, and can be read several times faster."""
    return bool(dataset.id.get_type() == h5py.h5t.py_create(dataset.dtype))
