"""Running a model with other rounding: in float64, or with the last bit of its states nudged."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import chain
from typing import Any
from unittest import mock

import torch
from torch import finfo, nn

from hubport.reference.workers.mapped import stream_of

NUDGED_RUNS = 3


@contextmanager
def nudged(model: nn.Module, seed: int) -> Iterator[None]:
    """Round as another right program might: each layer's input moves by at most one last bit."""
    random = torch.Generator().manual_seed(seed)

    def nudge(_: nn.Module, inputs: tuple[Any, ...]) -> tuple[Any, ...] | None:
        if not (inputs and torch.is_tensor(state := inputs[0]) and state.is_floating_point()):
            return None
        toward = torch.randint(-1, 2, state.shape, generator=random).to(state)
        return state.nextafter(state * (1 + toward)), *inputs[1:]

    with ExitStack() as hooks:
        for layer in _layers(model):
            hooks.enter_context(layer.register_forward_pre_hook(nudge))
        yield


@contextmanager
def widened(model: Any) -> Iterator[None]:
    """Compute in float64. A layer is widened only while it runs, and the vocabulary never.

    A lookup is exact in any precision, and nothing follows the projection to amplify its rounding.
    """
    table = None
    with suppress(NotImplementedError):  # a model of sound or images has none
        table = getattr(model.get_input_embeddings(), "weight", None)
    projection = model.get_output_embeddings() if stream_of(model) else None  # even if untied
    users: list[Any] = [
        module
        for module in model.modules()
        if isinstance(module, nn.Embedding | nn.Linear)
        if module.weight is table or module is projection
    ]
    layers = list(_layers(model))
    left_narrow = {id(tensor) for module in (*users, *layers) for tensor in _floats(module)}
    with mock.patch.object(torch, "finfo", _float32_limits), ExitStack() as stack:
        stack.enter_context(_wide(t for t in _floats(model) if id(t) not in left_narrow))
        for module in users:
            if isinstance(module, nn.Linear):
                stack.enter_context(module.register_forward_pre_hook(lambda _, x: x[0].float()))
            stack.enter_context(module.register_forward_hook(lambda _, __, out: out.double()))
        for layer in layers:
            _widen_while_running(layer, stack.enter_context(ExitStack()), stack)
        yield


def _float32_limits(dtype: torch.dtype = torch.float32) -> finfo:
    """A `torch.finfo` that answers for float64 as for float32, so that constants stay the same.

    Classes mask with the lowest number of their weights' dtype. Some, such as FSMT, put that into
    a float32 tensor, where float64's lowest number overflows.
    """
    return finfo(torch.float32 if dtype == torch.float64 else dtype)


def _widen_while_running(layer: nn.Module, running: ExitStack, hooks: ExitStack) -> None:
    def widen(*_: object) -> None:
        running.enter_context(_wide(_floats(layer)))

    hooks.enter_context(layer.register_forward_pre_hook(widen))
    # Before any other hook: one of a mapped model then puts back the weights as they are stored.
    hooks.enter_context(layer.register_forward_hook(lambda *_: running.close(), prepend=True))


@contextmanager
def _wide(tensors: Iterable[torch.Tensor]) -> Iterator[None]:
    narrow = [(tensor, tensor.data) for tensor in tensors]
    try:
        for tensor, data in narrow:
            tensor.data = data.double()
        yield
    finally:
        for tensor, data in narrow:
            tensor.data = data


def _layers(module: nn.Module) -> Iterator[nn.Module]:
    """The outermost modules that stand in a list."""
    for child in module.children():
        is_layer = type(module) is nn.ModuleList and not isinstance(child, nn.ModuleList)
        yield from [child] if is_layer else _layers(child)


def _floats(module: nn.Module) -> list[torch.Tensor]:
    return [t for t in chain(module.parameters(), module.buffers()) if t.is_floating_point()]
