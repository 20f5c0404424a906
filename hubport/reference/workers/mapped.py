"""A torch model that is larger than memory, on either side of a comparison.

Its weights stay in their files, as they are stored. The matrices of a layer are widened, and moved
to a GPU, only while that layer runs. So the model's own code computes, in its usual precision.
"""

from __future__ import annotations

from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import chain
from typing import Any, Iterator, Mapping
from unittest import mock
from weakref import WeakKeyDictionary

import torch
from torch import nn

from . import private, spill
from .spill import Spill

VALUES_AT_ONCE = 1 << 22
"""A larger tensor outside the layers, such as the vocabulary's table, is widened into a file."""

_streams: WeakKeyDictionary[Any, Stream] = WeakKeyDictionary()


class Stream:
    """Decides on the precision and the device of a model's weights, in the place of `to`."""

    def __init__(self, model: Any, room: Spill) -> None:
        self.device = torch.device("cpu")
        self._dtype = torch.float32
        self._rounded_to: torch.dtype | None = None
        self._room = room
        streamed: set[int] = set()
        first = next(model.parameters())  # by which a model of transformers tells its own dtype
        for layer in layers_of(model):
            matrices = [each for each in layer.parameters() if each.ndim > 1 and each is not first]
            streamed.update(map(id, matrices))
            self._widen_while_running(layer, [(each, each.data) for each in matrices])
        tensors = chain(model.parameters(), model.buffers())
        self._resident = [(each, each.data) for each in tensors if id(each) not in streamed]
        self._settle()
        _streams[model] = self

    def compute_in(self, dtype: torch.dtype) -> None:
        if dtype != self._dtype:
            self._dtype = dtype
            self._settle()

    def round_to(self, dtype: torch.dtype, saved: Mapping[str, Any]) -> None:
        """Of the buffers, only those that are `saved`, since the others are computed on loading."""
        self._rounded_to, kept = dtype, set(map(id, saved.values()))
        self._resident = [
            (each, self._whole(stored, dtype) if id(each) in kept else stored)
            for each, stored in self._resident
        ]
        self._settle()

    def move_to(self, device: str) -> None:
        if torch.device(device) != self.device:
            self.device = torch.device(device)
            self._settle()

    def _widen_while_running(self, layer: Any, matrices: list[tuple[Any, Any]]) -> None:
        def widen(*_: Any) -> None:
            for matrix, stored in matrices:
                matrix.data = self._wide(stored)

        def release(*_: Any) -> None:
            for matrix, stored in matrices:
                matrix.data = stored

        layer.register_forward_pre_hook(widen)
        layer.register_forward_hook(release)
        for matrix, stored in matrices:
            matrix.widened = partial(self._wide, stored)  # for `as_array`

    def _wide(self, stored: Any) -> Any:
        return stored.to(self._rounded_to or stored.dtype).to(self.device).to(self._dtype)

    def _settle(self) -> None:
        for tensor, stored in self._resident:
            tensor.data = self._whole(stored, self._dtype).to(self.device)

    def _whole(self, stored: Any, dtype: torch.dtype) -> Any:
        if not stored.is_floating_point() or stored.dtype == dtype:
            return stored
        if stored.numel() <= VALUES_AT_ONCE:
            return stored.to(dtype)
        room = torch.from_numpy(self._room.empty([stored.numel() * dtype.itemsize], "u1"))
        return room.view(dtype).view(stored.shape).copy_(stored)


def stream_of(model: Any) -> Stream | None:
    return _streams.get(model)


def compute_in(model: Any, dtype: torch.dtype) -> Any:
    """What a reference calls in the place of `model.float()` or `model.double()`."""
    if spill.current is None:
        return model.to(dtype)
    (stream_of(model) or Stream(model, spill.current)).compute_in(dtype)
    return model


def layers_of(module: nn.Module) -> Iterator[nn.Module]:
    """The outermost modules that stand in a list."""
    for child in module.children():
        is_layer = isinstance(module, nn.ModuleList) and not isinstance(child, nn.ModuleList)
        yield from [child] if is_layer else layers_of(child)


def shared(model: Any, weights: Mapping[str, Any]) -> dict[str, Any]:
    """Have the parameters share the pages of a mapped file, and return what is left to load.

    Unless memory is short, only those that are stored in float32 do.
    """
    weights = dict(weights)
    for name, parameter in model.named_parameters():
        stored: Any = weights.get(name)
        fits = stored is not None and stored.shape == parameter.shape
        if fits and stored.is_floating_point() and (spill.current or stored.dtype == torch.float32):
            weights[name] = parameter.data = stored.contiguous()
    # A tied table that is stored twice would be copied over itself, page by page into memory.
    for name, parameter in model.state_dict().items():
        stored = weights.get(name)
        is_alike = stored is not None and stored.dtype == parameter.dtype
        if (
            is_alike
            and stored.data_ptr() != parameter.data_ptr()
            and torch.equal(stored, parameter)
        ):
            weights[name] = parameter
    return weights


@contextmanager
def without_random_weights() -> Iterator[None]:
    """The checkpoint's replace them anyway, and memory that nothing has touched costs nothing."""

    def leave(tensor: Any, *_: Any, **__: Any) -> Any:
        return tensor

    with mock.patch.multiple(torch.Tensor, normal_=leave, uniform_=leave):
        yield


@contextmanager
def loading() -> Iterator[None]:
    """In the block, a library's own loader builds a model without bringing it into memory."""
    load = nn.Module.load_state_dict

    def load_shared(model: Any, weights: Any, *arguments: Any, **options: Any) -> Any:
        return load(model, shared(model, weights), *arguments, **options)

    with ExitStack() as patches:
        if spill.current:
            patches.enter_context(without_random_weights())
            patches.enter_context(mock.patch.object(nn.Module, "load_state_dict", load_shared))
        yield


def from_pretrained(model_class: Any, *arguments: Any, is_mapped: bool, **options: Any) -> Any:
    """transformers maps a file's tensors by itself, unless it has to widen them."""
    with private.keeping_stored_dtypes() if is_mapped else ExitStack():
        return model_class.from_pretrained(*arguments, **options)
