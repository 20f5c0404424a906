"""A class of the user's own, with weights that are larger than memory.

It is unknown code, so nothing is taken for granted of it. Its constructor runs in full, with the
matrices in files, and it may use any matrix anywhere: each is widened for one operation at a time.
"""

from __future__ import annotations

import gc
from contextlib import nullcontext
from typing import Any, Callable, Mapping
from unittest import mock
from weakref import WeakValueDictionary

import torch
from torch import nn

from . import mapped
from .spill import Spill

# A class's own environment may have a torch before 1.13, which can still run it in memory.
_FunctionMode: Any = getattr(torch.overrides, "TorchFunctionMode", object)


class MappedClass:
    def __init__(self, construct: Callable[[], Any], room: Spill) -> None:
        self._room = room
        self._initial: WeakValueDictionary[int, Any] = WeakValueDictionary()
        """The arrays that hold the matrices' first values, by address, while anything uses them."""
        new = nn.Parameter.__new__

        def new_on_disk(*arguments: Any, **options: Any) -> Any:
            parameter = new(*arguments, **options)
            parameter.data = self._on_disk(parameter.data)
            return parameter

        # Every parameter is made here, also those of a layer that `deepcopy` repeats.
        with mock.patch.object(nn.Parameter, "__new__", new_on_disk), _Assigning(self._on_disk):
            self.model = construct()

    def load(self, weights: Mapping[str, Any]) -> None:
        """As a strict `load_state_dict`, after which each tensor computes in the class's dtype."""
        model = self.model
        dtypes = {each: each.dtype for each in mapped.tensors_of(model)}
        before = {name: _address(each) for name, each in model.named_parameters()}
        model.load_state_dict(mapped.shared(model, weights, as_stored=True), strict=True)
        gc.collect()
        # In memory, loading overwrites a matrix in place, so that a view of it sees the new values.
        for name, parameter in model.named_parameters():
            if _address(parameter) != before.get(name) and before.get(name) in self._initial:
                raise ValueError(f"{type(model).__name__} keeps a second view of {name}")
        mapped.Stream(model, self._room, dtypes, by_layer=False)

    def _on_disk(self, values: Any) -> Any:
        if not (mapped.is_matrix(values) and values.is_cpu) or _address(values) in self._initial:
            return values
        array = self._room.empty([max(values.nbytes, values.itemsize)], "u1")
        self._initial[array.ctypes.data] = array
        flat = torch.from_numpy(array).view(values.dtype)
        return flat[: values.numel()].view(values.shape).copy_(values.detach())


def widening(model: Any) -> Any:
    """The context in which to call a `model` that may be mapped."""
    return _Widening() if mapped.stream_of(model) else nullcontext()


def _address(tensor: Any) -> int:
    return int(tensor.untyped_storage().data_ptr())


class _Assigning(_FunctionMode):  # type: ignore[misc]
    """Passes a parameter's new values through `place`. `model.half()` assigns them, for one."""

    def __init__(self, place: Callable[[Any], Any]) -> None:
        super().__init__()
        self._place = place

    def __torch_function__(self, func: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func == torch.Tensor.data.__set__ and isinstance(args[0], nn.Parameter):  # type: ignore[attr-defined]
            args = args[0], self._place(args[1])
        return func(*args, **(kwargs or {}))


class _Widening(_FunctionMode):  # type: ignore[misc]
    def __torch_function__(self, func: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        return func(*map(_wide, args), **{key: _wide(v) for key, v in (kwargs or {}).items()})


def _wide(value: Any) -> Any:
    """An LSTM and `torch.cat` take their matrices in a list."""
    if type(value) in (list, tuple):
        return type(value)(map(_wide, value))
    return (
        value.widened() if isinstance(value, nn.Parameter) and hasattr(value, "widened") else value
    )
