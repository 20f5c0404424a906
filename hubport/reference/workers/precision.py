"""Making float32 mean float32. TF32 keeps ten bits of a mantissa, far too few for the tolerance."""

from __future__ import annotations

from contextlib import ExitStack, contextmanager
from functools import reduce
from typing import Any, Iterator

import torch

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


@contextmanager
def full_precision() -> Iterator[None]:
    """No TF32, bfloat16 or autocast in the block. The caller's settings return after it."""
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
def math_attention() -> Iterator[None]:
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
