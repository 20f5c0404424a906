"""The storages and tensors that a torch pickle describes, rebuilt as lazy views."""

from dataclasses import dataclass
from functools import partial
from typing import Any, NoReturn

import numpy as np

from hubport.formats.pickled_values import Rules, StandIn
from hubport.formats.source_file import ByteSource, SourceFile
from hubport.formats.tensor import Tensor, dtype_named
from hubport.formats.view import MAX_TENSORS, View, is_count, is_shape, lazy_tensor

BYTES_PER_ALLOWANCE = 2 << 30
MAX_ALLOWANCE = 8
MAX_EXPANDED_BYTES = 256 << 20
"""Of all the views that, by repeating elements, are larger than their storage."""

_STORAGE_DTYPES = {
    "BFloat16Storage": "bfloat16",
    "BoolStorage": "bool",
    "ByteStorage": "uint8",
    "CharStorage": "int8",
    "ComplexDoubleStorage": "complex128",
    "ComplexFloatStorage": "complex64",
    "DoubleStorage": "float64",
    "FloatStorage": "float32",
    "HalfStorage": "float16",
    "IntStorage": "int32",
    "LongStorage": "int64",
    "ShortStorage": "int16",
    "UntypedStorage": "uint8",
}
# Newer dtypes have no storage class: the tensor names its dtype, as numpy spells it.
_DTYPES = {
    f"torch.{name}": name
    for name in (
        *_STORAGE_DTYPES.values(),
        *("uint16", "uint32", "uint64"),
        *("float8_e4m3fn", "float8_e4m3fnuz", "float8_e5m2", "float8_e5m2fnuz"),
    )
}
# Refused, because as stand-ins they would look like metadata and a weight would silently be lost.
_UNSUPPORTED = {
    "_rebuild_device_tensor_from_numpy": "a tensor saved from an XLA device",
    "_rebuild_meta_tensor_no_storage": "a meta tensor, which has no values",
    "_rebuild_nested_tensor": "a nested tensor",
    "_rebuild_qtensor": "a quantized tensor",
    "_rebuild_sparse_csr_tensor": "a sparse tensor",
    "_rebuild_sparse_tensor": "a sparse tensor",
    "_rebuild_wrapper_subclass": "a tensor subclass with a layout of its own",
    "_rebuild_xla_tensor": "a tensor saved from an XLA device",
}


@dataclass
class Storage:
    dtype: np.dtype[Any]
    count: int
    content: ByteSource | None = None
    """Set once the whole pickle is read: in a legacy file, only then is its place known."""

    @property
    def size(self) -> int:
        return self.count * self.dtype.itemsize

    def read_into(self, buffer: memoryview, offset: int) -> None:
        assert self.content is not None
        self.content.read_into(buffer, offset)


class TensorBuilder:
    """Takes the place of torch's rebuild functions while one file's pickle is read."""

    def __init__(self, file: SourceFile, byteorder: str) -> None:
        self.storages: dict[str, Storage] = {}
        self._file = file
        self.allowance = min(1 + file.size // BYTES_PER_ALLOWANCE, MAX_ALLOWANCE)
        """The factor on the limits for tensors and steps. MMS has 350,000 tensors in 14 GB."""
        self._byteorder = byteorder
        self._tensor_count = 0
        self._expanded_bytes = 0
        # The pickle sees a storage as a flat tensor, which is also right if it was saved bare.
        self._flat: dict[Tensor, tuple[str, View]] = {}
        self.rules: Rules = {
            "torch._tensor._rebuild_from_type": self._subclass,
            "torch._tensor._rebuild_from_type_v2": self._subclass,
            "torch.tensor._rebuild_from_type": self._subclass,
            "torch._utils._rebuild_device_tensor_from_cpu_tensor": self._device_tensor,
            "torch._utils._rebuild_parameter": self._parameter,
            "torch._utils._rebuild_parameter_with_state": self._parameter,
            "torch._utils._rebuild_tensor": self._tensor,
            "torch._utils._rebuild_tensor_v2": self._tensor_v2,
            "torch._utils._rebuild_tensor_v3": self._tensor_v3,
            "torch.nn.parameter.Parameter": self._parameter,
            **{
                f"torch._utils.{name}": partial(self._refuse, what)
                for name, what in _UNSUPPORTED.items()
            },
        }

    def load_persistent(self, reference: object) -> object:
        match reference:
            case ("module", cls, *_):  # A legacy file keeps the source code of module classes.
                return cls
            case ("storage", StandIn(name), str(key), _device, count, *part) if is_count(count):
                return self._flat_storage(name.rpartition(".")[2], key, count, *part)
        raise self._file.damaged("it refers to a storage in an unknown way")

    def _flat_storage(self, kind: str, key: str, count: int, part: object = None) -> Tensor:
        if kind not in _STORAGE_DTYPES:
            self._refuse("a quantized tensor" if kind.startswith("Q") else f"a {kind}")
        dtype = dtype_named(_STORAGE_DTYPES[kind])
        storage = self.storages.setdefault(key, Storage(dtype, count))
        if storage.size != count * dtype.itemsize:
            raise self._file.damaged(f"it gives storage {key!r} two sizes")
        match part:
            case None:
                view = View.contiguous(dtype, (count,))
            # Until torch 0.4, a storage could be a part of another.
            case (_, start, size) if is_count(start) and is_count(size) and start + size <= count:
                view = View.contiguous(dtype, (size,), start)
            case _:
                raise self._file.damaged(f"a part of storage {key!r} lies outside it")
        self._check_count(len(self._flat) + 1)
        flat = self._lazy(key, view)
        self._flat[flat] = key, view
        return flat

    def _tensor(
        self, flat: object, offset: Any, shape: Any, strides: Any, dtype: object = None
    ) -> Tensor:
        if not isinstance(flat, Tensor) or flat not in self._flat:
            raise self._file.damaged("a tensor has no storage")
        if not (is_count(offset) and is_shape(shape) and _are_strides(strides, shape)):
            raise self._file.damaged("a tensor has an impossible shape, stride or offset")
        self._tensor_count += 1
        self._check_count(self._tensor_count)
        key, whole = self._flat[flat]
        element = whole.dtype if dtype is None else self._dtype(dtype)
        view = View(element, tuple(shape), tuple(strides), whole.offset + offset).normalized()
        end = view.first_byte + view.spanned_bytes
        if view.nbytes and end > whole.first_byte + whole.nbytes:
            raise self._file.damaged(f"a tensor of shape {view.shape} reaches outside its storage")
        self._expanded_bytes += view.nbytes if view.nbytes > whole.nbytes else 0
        if self._expanded_bytes > MAX_EXPANDED_BYTES:
            raise self._file.refusal(f"expands {whole.nbytes:,} bytes to the shape {view.shape}")
        return self._lazy(key, view)

    def _check_count(self, count: int) -> None:
        if count > (most := self.allowance * MAX_TENSORS):
            raise self._file.refusal(f"holds more than {most:,} tensors")

    def _tensor_v2(self, *args: Any) -> Tensor:
        flat, offset, shape, strides, requires_grad, hooks, *flags = args
        return self._tensor_v3(flat, offset, shape, strides, requires_grad, hooks, None, *flags)

    def _tensor_v3(self, *args: Any) -> Tensor:
        flat, offset, shape, strides, _requires_grad, _hooks, dtype, *flags = args
        if any(flags):
            self._refuse("a view with a pending negation or conjugation")
        return self._tensor(flat, offset, shape, strides, dtype)

    def _parameter(self, data: object, *_: object) -> Tensor:
        if not isinstance(data, Tensor):
            raise self._file.damaged("a parameter holds no tensor")
        return data

    def _device_tensor(self, data: object, dtype: object, *_: object) -> Tensor:
        tensor = self._parameter(data)
        if tensor.dtype != self._dtype(dtype):
            self._refuse("a tensor that is stored in another dtype than its own")
        return tensor

    def _subclass(self, rebuild: object, _cls: object, args: Any, _attributes: object) -> object:
        """A tensor that has Python attributes, or a subclass that adds only those."""
        if not isinstance(rebuild, StandIn) or rebuild.name not in self.rules:
            self._refuse("a tensor of an unknown kind")
        return self.rules[rebuild.name](*args)

    def _dtype(self, dtype: object) -> np.dtype[Any]:
        name = dtype.name if isinstance(dtype, StandIn) else "unknown"
        if name not in _DTYPES:
            self._refuse(f"a tensor of dtype {name}")
        return dtype_named(_DTYPES[name])

    def _lazy(self, key: str, view: View) -> Tensor:
        origin = self._file.real_path, key
        return lazy_tensor(view, self.storages[key], origin=origin, byteorder=self._byteorder)

    def _refuse(self, what: str, *_: object) -> NoReturn:
        raise self._file.refusal(
            f"holds {what}; hubport reads only ordinary dense tensors",
            hint="load it in torch, make such tensors plain ones, and save it again",
        )


def _are_strides(strides: object, shape: tuple[int, ...]) -> bool:
    return isinstance(strides, tuple) and len(strides) == len(shape) and all(map(is_count, strides))
