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
    """Decides on the precision and the device of a model's weights, in the place of its `to`."""

    def __init__(
        self,
        model: Any,
        room: Spill,
        dtypes: Mapping[Any, torch.dtype] | None = None,
        *,
        by_layer: bool = True,
    ) -> None:
        """Each tensor computes in float32, or as `dtypes` says.

        Unless they are widened `by_layer`, whatever uses a matrix must ask for it `widened()`.
        """
        self.device = torch.device("cpu")
        self._dtypes = {
            each: torch.float32 if dtypes is None else dtypes.get(each, each.dtype)
            for each in tensors_of(model)
        }
        self._rounded_to: torch.dtype | None = None
        self._room = room
        streamed: set[Any] = set()
        first = next(model.parameters(), None)  # by which a model of transformers tells its dtype
        for part in layers_of(model) if by_layer else [model]:
            own: Iterator[Any] = filter(is_matrix, part.parameters())
            matrices = [(each, each.data) for each in own if each is not first]
            for matrix, stored in matrices:
                matrix.widened = partial(self._wide, stored, matrix)
                streamed.add(matrix)
            if by_layer:
                self._widen_while_running(part, matrices)
        self._resident = [(each, each.data) for each in tensors_of(model) if each not in streamed]
        self._settle()
        _streams[model] = self
        model.to = partial(self._to, model)

    def round_to(self, dtype: torch.dtype, saved: Mapping[str, Any]) -> None:
        """Of the buffers, only those that are `saved`, since the others are computed on loading."""
        self._rounded_to, kept = dtype, set(saved.values())
        self._resident = [
            (each, self._whole(stored, dtype) if each in kept else stored)
            for each, stored in self._resident
        ]
        self._settle()

    def _to(self, model: Any, *arguments: Any, **options: Any) -> Any:
        """Libraries call this too: sentence-transformers moves its model before each use."""
        asked = torch.empty(0, dtype=torch.int8, device=self.device).to(*arguments, **options)
        before = self.device, self._dtypes
        self.device = asked.device
        if asked.is_floating_point():
            self._dtypes = dict.fromkeys(self._dtypes, asked.dtype)
        if (self.device, self._dtypes) != before:
            self._settle()
        return model

    def _widen_while_running(self, layer: Any, matrices: list[tuple[Any, Any]]) -> None:
        def widen(*_: Any) -> None:
            for matrix, stored in matrices:
                matrix.data = self._wide(stored, matrix)

        def release(*_: Any) -> None:
            for matrix, stored in matrices:
                matrix.data = stored

        # Before the layer's own hooks, such as the one with which weight norm computes a weight.
        layer.register_forward_pre_hook(widen, prepend=True)
        layer.register_forward_hook(release)

    def _wide(self, stored: Any, matrix: Any) -> Any:
        return stored.to(self._rounded_to or stored.dtype).to(self.device).to(self._dtypes[matrix])

    def _settle(self) -> None:
        for tensor, stored in self._resident:
            tensor.data = self._whole(stored, self._dtypes[tensor]).to(self.device)

    def _whole(self, stored: Any, dtype: torch.dtype) -> Any:
        if not stored.is_floating_point() or stored.dtype == dtype:
            return stored
        if stored.numel() <= VALUES_AT_ONCE:
            return stored.to(dtype)
        return copy_in(self._room, stored, dtype)


def stream_of(model: Any) -> Stream | None:
    return _streams.get(model)


def compute_in(model: Any, dtype: torch.dtype) -> Any:
    """What a reference calls in the place of `model.float()` or `model.double()`."""
    if spill.current and not stream_of(model):
        Stream(model, spill.current, dict.fromkeys(tensors_of(model), dtype))
    return model.to(dtype)


def copy_in(room: Spill | None, tensor: Any, dtype: torch.dtype | None = None) -> Any:
    """A contiguous copy, which lies in a file if there is `room`, and otherwise in memory."""
    dtype = dtype or tensor.dtype
    if room is None or not tensor.numel():
        return torch.empty(tensor.shape, dtype=dtype).copy_(tensor.detach())
    raw = torch.from_numpy(room.empty([tensor.numel() * dtype.itemsize], "u1"))
    return raw.view(dtype).view(tensor.shape).copy_(tensor.detach())


def bytes_of(tensor: Any) -> Any:
    """Its values as an array of bytes, since NumPy lacks some of torch's dtypes."""
    return tensor.detach().cpu().reshape(-1).contiguous().view(torch.uint8).numpy()


def tensors_of(model: nn.Module) -> Iterator[Any]:
    return chain(model.parameters(), model.buffers())


def is_matrix(tensor: Any) -> bool:
    return bool(tensor.ndim > 1 and tensor.is_floating_point())


def layers_of(module: nn.Module) -> Iterator[nn.Module]:
    """The outermost modules that stand in a list."""
    for child in module.children():
        is_layer = isinstance(module, nn.ModuleList) and not isinstance(child, nn.ModuleList)
        yield from [child] if is_layer else layers_of(child)


def shared(model: Any, weights: Mapping[str, Any], *, as_stored: bool) -> dict[str, Any]:
    """Have the parameters share the pages of a mapped file, and return what is left to load.

    Only those that are stored in float32 do, unless all are to stay `as_stored`.
    """
    weights = dict(weights)
    for name, parameter in model.named_parameters():
        stored: Any = weights.get(name)
        fits = stored is not None and stored.shape == parameter.shape
        if fits and stored.is_floating_point() and (as_stored or stored.dtype == torch.float32):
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
        return load(model, shared(model, weights, as_stored=True), *arguments, **options)

    with ExitStack() as patches:
        if spill.current:
            patches.enter_context(without_random_weights())
            patches.enter_context(mock.patch.object(nn.Module, "load_state_dict", load_shared))
        yield


def ignoring_casts() -> Any:
    """A context for a library that casts a model, once loaded, to the dtype of its first tensor."""
    return mock.patch.object(nn.Module, "to", lambda module, *_, **__: module)


def from_pretrained(model_class: Any, *arguments: Any, is_mapped: bool, **options: Any) -> Any:
    """transformers maps a file's tensors by itself, unless it has to widen them."""
    with private.keeping_stored_dtypes() if is_mapped else ExitStack():
        return model_class.from_pretrained(*arguments, **options)
