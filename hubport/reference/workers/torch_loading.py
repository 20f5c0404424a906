"""`torch.load` with an unpickler that builds tensors and containers, and nothing else."""

from __future__ import annotations

import argparse
import pickle
import re
import tarfile
import types
import zipfile
from pathlib import Path
from typing import Any, ClassVar, Mapping
from unittest import mock

import numpy as np
import torch

from . import mapped, private, spill
from .private import PythonUnpickler
from .wire import File

_TORCH_LOAD = torch.load
_INSTRUCTIONS: Any = PythonUnpickler.dispatch
_ALLOWED = {
    "argparse": {"Namespace"},
    "collections": {"OrderedDict"},
    "torch": {"Size"},
    "torch._utils": {"_rebuild_parameter", "_rebuild_tensor", "_rebuild_tensor_v2"},
}


class Inert:
    """Takes the place of any other pickled class or function, and keeps what it was given."""

    origin = ""
    args: tuple[Any, ...] = ()
    state: Any = None

    def __new__(cls, *args: Any, **_: Any) -> Inert:
        made = super().__new__(cls)
        made.args = args
        return made

    def __setstate__(self, state: Any) -> None:
        self.state = state

    def __setitem__(self, key: Any, value: Any) -> None:
        pass

    def extend(self, items: Any) -> None:
        pass

    def append(self, item: Any) -> None:
        pass


def _number(dtype: Inert, raw: Any) -> Any:
    """A numpy scalar, without numpy's own builder, which also makes objects."""
    code = dtype.args[0]
    if not (isinstance(raw, bytes) and re.fullmatch(r"b1|[iuf][1248]", code)):
        return None
    return np.frombuffer(raw, dtype.state[1] + code).item()


_REPLACED = {
    "_codecs.encode": lambda text, _: text.encode("latin-1"),
    "collections.defaultdict": lambda _=None: {},
    "numpy._core.multiarray.scalar": _number,
    "numpy.core.multiarray.scalar": _number,
}


class _Unpickler(PythonUnpickler):
    """The unpickler in pure Python, because its instructions can be replaced."""

    stack: list[Any]
    is_legacy = False

    def _build(self) -> None:
        if callable(self.stack[-2]):
            raise pickle.UnpicklingError("the checkpoint tries to alter a class or a function")
        _INSTRUCTIONS[pickle.BUILD[0]](self)

    def _load_storage(self) -> None:
        # torch's other kind of reference, to a class's source code, can make it write a file.
        if self.stack[-1][0] not in ("storage", b"storage"):
            raise pickle.UnpicklingError("the checkpoint refers to source code")
        _INSTRUCTIONS[pickle.BINPERSID[0]](self)
        # torch maps only a zip file. It reads a legacy one into its storages, wherever they lie.
        storage = self.stack[-1]
        if self.is_legacy and spill.current and not hasattr(storage, "is_spilled"):
            room = spill.current.empty([private.bytes_in(storage)], "u1")
            private.move_storage(storage, torch.from_numpy(room))
            storage.is_spilled = True

    dispatch: ClassVar[Any] = {
        **_INSTRUCTIONS,
        pickle.BUILD[0]: _build,
        pickle.BINPERSID[0]: _load_storage,
    }

    def find_class(self, module: str, name: str) -> Any:
        is_storage = module == "torch" and name.endswith("Storage") and name.isidentifier()
        if is_storage or name in _ALLOWED.get(module, ()):
            return super().find_class(module, name)
        origin = f"{module}.{name}"
        return _REPLACED.get(origin) or type("Inert", (Inert,), {"origin": origin})


_RESTRICTED_PICKLE = types.SimpleNamespace(
    __name__="restricted_pickle",
    Unpickler=_Unpickler,
    load=lambda file, **options: _Unpickler(file, **options).load(),
)


def load_restricted(path: File) -> Any:
    """Load a torch file on the CPU and run none of its code. Other objects become `Inert`."""
    options: dict[str, Any] = {"map_location": "cpu", "pickle_module": _RESTRICTED_PICKLE}
    with Path(path).open("rb") as file:
        is_zip = file.read(2) == b"PK"
    is_legacy = not is_zip
    if is_zip:
        with zipfile.ZipFile(path) as archive:
            entries = archive.infolist()
        is_zip = all(entry.compress_type == zipfile.ZIP_STORED for entry in entries)
    elif tarfile.is_tarfile(path):
        raise ValueError("this is also a tar archive, which torch.load would unpack")
    if int(torch.__version__.split(".")[0]) >= 2:
        options["weights_only"] = False  # the unpickler above is the restriction
    if is_zip and "mmap" in _TORCH_LOAD.__code__.co_varnames:
        options["mmap"] = True  # optimizer state is then never read
    # Caught where torch decides, since it may read a zip's directory otherwise than Python does.
    refusal = ValueError("this is a TorchScript program, which torch.load would run")
    with mock.patch.object(torch.jit, "load", side_effect=refusal), mock.patch.object(
        _Unpickler, "is_legacy", is_legacy
    ):
        return _TORCH_LOAD(path, **options)


def restricting_torch_load() -> Any:
    """A context for a library that calls `torch.load` itself, with a path or an open file."""

    def load(file: Any, *_: Any, **__: Any) -> Any:
        return load_restricted(file.name if hasattr(file, "read") else str(file))

    return mock.patch.object(torch, "load", load)


def save_safetensors(state: Mapping[str, Any], path: Path) -> None:
    """Only a tensor that is strided, or overlaps another, is copied: the format takes neither."""
    from safetensors.torch import save_file

    separate, end = {}, 0
    for name, tensor in sorted(state.items(), key=lambda item: item[1].data_ptr()):
        if tensor.is_contiguous() and tensor.data_ptr() >= end:
            separate[name] = tensor
            end = tensor.data_ptr() + tensor.numel() * tensor.element_size()
        else:
            separate[name] = mapped.copy_in(spill.current, tensor)
    save_file(separate, str(path), {"format": "pt"})


def plain(value: Any) -> Any:
    """Rebuild the omegaconf containers and enums that were loaded as `Inert` as plain values."""
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return type(value)(plain(item) for item in value)
    if isinstance(value, argparse.Namespace):
        return argparse.Namespace(**plain(vars(value)))
    if not isinstance(value, Inert):
        return value
    if value.origin.startswith("omegaconf."):
        return plain(value.state.get("_content", value.state.get("_val")))
    return value.args[0] if len(value.args) == 1 and isinstance(value.args[0], str) else None


def round_weights(model: Any, dtype: str) -> None:
    """Round the weights of a torch module to `dtype` in place, and keep their own dtype."""
    saved = model.state_dict(keep_vars=True)
    if stream := mapped.stream_of(model):
        stream.round_to(getattr(torch, dtype), saved)
        return
    for tensor in saved.values():
        if tensor.is_floating_point():
            tensor.data = tensor.data.to(getattr(torch, dtype)).to(tensor.dtype)
