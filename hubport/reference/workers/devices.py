"""Where a torch model runs during parity, on either side, and that float32 means float32 there.

A worker takes part by ending in `serve(on_device(Worker))`, and making its inputs with `tensor`.
"""

from __future__ import annotations

import re
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import replace
from functools import reduce
from typing import Any, Callable, Iterator, Mapping, Protocol, TypeVar

import torch

from . import mapped
from .recording import Recording
from .serve import Original
from .wire import AnyRequest, Request

Result = TypeVar("Result")

CPU = "cpu"
LONGEST_CAUSE = 200
# By its words: only torch's own allocator has a class for it, and only since torch 1.13.
_OUT_OF_MEMORY = re.compile(r"out of memory|_STATUS_ALLOC_FAILED")

_MATMUL = "float32_matmul_precision"
_INHERIT = "none"
# torch 2.9 added the `fp32_precision` switches. It raises where the older ones contradict them,
# so both kinds are set. The older come first, as setting them overwrites the newer.
_EXACT = {
    "cuda.matmul.allow_tf32": False,
    "cudnn.allow_tf32": False,
    _MATMUL: "highest",
    "cuda.matmul.fp32_precision": "ieee",
    "cudnn.conv.fp32_precision": "ieee",
    "cudnn.rnn.fp32_precision": "ieee",
    "mkldnn.matmul.fp32_precision": "ieee",
    "mkldnn.conv.fp32_precision": "ieee",
    "mkldnn.rnn.fp32_precision": "ieee",
}
_ATTENTION_BACKENDS = ("math", "flash", "mem_efficient", "cudnn")

# If two threads make a process's first call of MKL's `tanh`, `sin` and the like together, one may
# get a kernel that is off by 1e-4. One element takes one thread. This cannot wait for the block
# below, because building a model computes its sinusoids.
torch.ones(1, dtype=torch.float32, device="cpu").exp()


def gpu_count() -> int:
    return torch.cuda.device_count() if torch.cuda.is_available() else 0


def gpu_index(requested: str) -> int:
    return int(requested.partition(":")[2] or 0)


def choose(requested: str) -> str:
    """The GPU that `auto`, `cuda` or `cuda:N` means, if this torch has it, or else the CPU."""
    index = gpu_index(requested)
    return f"cuda:{index}" if requested != CPU and index < gpu_count() else CPU


class Device:
    """The place of one side's model. Once it has left the GPU, it stays on the CPU."""

    def __init__(self, requested: str = CPU) -> None:
        self._is_auto = requested == "auto"
        self.name = choose(requested)
        self.fallback: str | None = None
        """Why the model left the GPU, if it did."""

    @property
    def used_gpu(self) -> bool:
        return self.name != CPU or self.fallback is not None

    def run(self, model: Any, compute: Callable[[], Result]) -> Result:
        """Move `model` here and call `compute`, which may be called again on the CPU."""
        if _first_tensor(model) is None:  # nothing would draw its inputs to a GPU
            self.name = CPU
        try:
            return self._attempt(model, compute)
        except Exception as error:
            cause = self._cause_to_leave(error)
            if cause is None:
                raise
        # Outside the handler, whose traceback holds the GPU's tensors.
        self.name = CPU
        result = self._attempt(model, compute)
        self.fallback = cause
        torch.cuda.empty_cache()
        return result

    def _attempt(self, model: Any, compute: Callable[[], Result]) -> Result:
        model.to(self.name)
        # The CPU's fused attention is exact and faster, and obeys the same switches.
        with full_precision(), nullcontext() if self.name == CPU else _math_attention():
            return compute()

    def _cause_to_leave(self, error: Exception) -> str | None:
        """Why to retry on the CPU. With `auto` any error counts: a class may not suit a GPU."""
        if self.name == CPU:
            return None
        if _OUT_OF_MEMORY.search(str(error)):
            return f"ran out of memory on {self.name}"
        cause = " ".join(f"{type(error).__name__}: {error}".split())[:LONGEST_CAUSE]
        return f"could not run on {self.name} ({cause})" if self._is_auto else None


class TorchOriginal(Original, Protocol):
    model: Any
    """The module that holds all the weights."""


def on_device(
    load: Callable[[AnyRequest], TorchOriginal], *, maps_itself: bool = False
) -> Callable[[AnyRequest], Original]:
    """Wrap a reference, whose `model` is a torch module, to run on the requested device.

    It loads under `mapped.loading`, unless it has a way of its own to leave its weights on disk.
    """

    def placed(request: AnyRequest) -> Original:
        with nullcontext() if maps_itself else mapped.loading():
            return _Placed(load(request), request)

    return placed


class _Placed:
    def __init__(self, original: TorchOriginal, request: Request) -> None:
        self._original = original
        self._device = Device(request.get("device", CPU))

    def record(self) -> Recording:
        recording = self._device.run(self._original.model, self._original.record)
        return replace(recording, device=self._device.name, fallback=self._device.fallback)

    def round_weights(self, dtype: str) -> None:
        self._original.round_weights(dtype)


def tensor(array: Any, model: Any) -> Any:
    """Return `array` as a tensor on the device of `model`."""
    return beside(torch.as_tensor(array), model)


def beside(value: Any, model: Any) -> Any:
    """`value` with its tensors, however nested, on the device of `model`."""
    if hasattr(value, "to"):
        place = mapped.stream_of(model) or _first_tensor(model)
        return value.to(CPU if place is None else place.device)
    if isinstance(value, Mapping):
        moved = {key: beside(item, model) for key, item in value.items()}
        return value if all(moved[key] is item for key, item in value.items()) else moved
    if isinstance(value, (list, tuple)):
        rebuild = getattr(value, "_make", type(value))  # a named tuple has `_make`
        return rebuild([beside(item, model) for item in value])
    return value


def _first_tensor(model: Any) -> Any:
    return next(mapped.tensors_of(model), None)


@contextmanager
def full_precision() -> Iterator[None]:
    """No TF32, bfloat16 or autocast in the block. The caller's settings return after it.

    TF32 keeps ten bits of a mantissa, far too few for the tolerance.
    """
    before = {switch: value for switch in _EXACT if (value := _read(switch)) is not None}
    with ExitStack() as stack:
        stack.callback(_restore, before)
        for switch in before:
            if _read(switch) not in (_EXACT[switch], _INHERIT):
                _write(switch, _EXACT[switch])
        if hasattr(torch, "autocast"):
            for kind in ("cpu", "cuda"):
                stack.enter_context(torch.autocast(kind, enabled=False))
        yield


@contextmanager
def _math_attention() -> Iterator[None]:
    """Attention as plain matrix products in the block.

    On a GPU, torch's memory-efficient kernel computes float32 as three TF32 products, whatever the
    TF32 switches say. `sdpa_kernel` needs torch 2.3, and a worker's torch may be older.
    """
    cuda = torch.backends.cuda
    with ExitStack() as stack:
        for backend in _ATTENTION_BACKENDS:
            if enable := getattr(cuda, f"enable_{backend}_sdp", None):
                stack.callback(enable, getattr(cuda, f"{backend}_sdp_enabled")())
                enable(backend == "math")
        yield


def _restore(before: dict[str, Any]) -> None:
    for switch, value in before.items():
        # A switch reads alike whether it was set or follows `torch.backends.fp32_precision`.
        if switch.endswith("fp32_precision") and _read(switch) != value:
            _write(switch, _INHERIT)
        if _read(switch) != value:
            _write(switch, value)


def _read(switch: str) -> Any:
    """None where this torch lacks the switch, or the caller has set a newer one against it."""
    try:
        if switch == _MATMUL:
            return torch.get_float32_matmul_precision()
        return reduce(getattr, switch.split("."), torch.backends)
    except (AttributeError, RuntimeError):
        return None


def _write(switch: str, value: Any) -> None:
    if switch == _MATMUL:
        torch.set_float32_matmul_precision(value)
    else:
        *path, name = switch.split(".")
        setattr(reduce(getattr, path, torch.backends), name, value)
