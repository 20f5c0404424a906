"""The private names that workers use of libraries that no runtime pins.

Each has a test in tests/test_private.py. See `hubport.private` for the rest of hubport.
"""

from __future__ import annotations

import pickle
from importlib import import_module
from typing import Any
from unittest import mock

PythonUnpickler = pickle._Unpickler
"""Its `dispatch` and `stack` let a subclass replace instructions. The one in C has neither."""


def generation_defaults(generation_config: Any) -> dict[str, Any]:
    """What `generate` takes a setting of None to be. Version 4 has no None, and no such method."""
    return dict(getattr(generation_config, "_get_default_generation_params", dict)())


def unsaved_tensors(model: Any) -> frozenset[str]:
    """The names that `save_pretrained` leaves out, which otherwise only a saved file shows."""
    return frozenset(model._keys_to_ignore_on_save or ())


def keeping_stored_dtypes() -> Any:
    """A context in which `from_pretrained` of version 5 leaves each matrix in its file's dtype."""
    core_model_loading = import_module("transformers.core_model_loading")
    materialize = core_model_loading._materialize_copy

    def as_stored(tensor: Any, device: Any = None, dtype: Any = None) -> Any:
        tensor = tensor[...]
        return materialize(tensor, device, None if tensor.ndim > 1 else dtype)

    return mock.patch.object(core_model_loading, "_materialize_copy", as_stored)


def move_storage(storage: Any, room: Any) -> None:
    """Have a typed storage, which a legacy torch file is yet to fill, lie in the tensor `room`."""
    storage._untyped_storage = room.untyped_storage()


def bytes_in(storage: Any) -> int:
    return int(storage._untyped_storage.nbytes())
