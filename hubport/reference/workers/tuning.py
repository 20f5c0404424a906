"""All tuning of the interpreter, threads and the allocator, for the command and the workers."""

import ctypes
import gc
import os
import sys

WORKER_VARIABLES = {
    # Idle threads would spin on the cores that the other side of a comparison needs.
    "OMP_WAIT_POLICY": "PASSIVE",
    # glibc would hand each freed activation back to the kernel.
    "MALLOC_TOP_PAD_": str(64 << 20),
}


def collect_garbage_seldom() -> None:
    """Imports and vocabularies make millions of objects, and next to no garbage."""
    gc.set_threshold(2_000_000)


def tune_command() -> None:
    collect_garbage_seldom()
    # The idle threads of numpy and torch would spin on the cores that hash and run the original.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")


def before_exit() -> None:
    """Keep the interpreter from searching all of torch for cycles on its way out."""
    gc.freeze()


def release_freed_memory() -> None:
    """Planning a large vocabulary frees some 60 MB, which glibc would keep from other threads."""
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)
