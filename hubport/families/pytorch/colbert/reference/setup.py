"""The real colbert-ai, in float32, without a compiler."""

from __future__ import annotations

import os
import sys
from contextlib import contextmanager
from typing import Any, Iterator
from unittest import mock

import torch

from hubport.reference.workers import mapped, spill


def hide(*packages: str) -> None:
    """transformers would import those of the host, which are slow or need a newer Hub client."""
    for unused in packages:
        sys.modules[unused] = None  # type: ignore[assignment]


def import_colbert() -> Any:
    os.environ["GIT_PYTHON_REFRESH"] = "quiet"  # it imports GitPython, which wants a git
    hide("accelerate", "sklearn", "kernels")
    # If it sees a GPU now, it takes the first and halves its vectors. Unaware, it loads on the
    # CPU, and computes wherever its model is then moved.
    with mock.patch.multiple(torch.cuda, is_available=lambda: False, device_count=lambda: 0):
        import colbert
        from colbert.modeling.colbert import ColBERT

    ColBERT.loaded_extensions = True  # only search over an index needs the C++
    return colbert


@contextmanager
def leaving_weights_on_disk() -> Iterator[None]:
    """If memory is short, the runtime's transformers 4.57 loads each matrix in its file's dtype."""
    if spill.current is None:
        yield
        return
    from transformers import modeling_utils

    infer = vars(modeling_utils)["_infer_parameter_dtype"]

    def as_stored(model: Any, name: str, tensor: Any, *more: Any) -> tuple[bool, Any]:
        is_contiguous, dtype = infer(model, name, tensor, *more)
        return is_contiguous, None if mapped.is_matrix(tensor) else dtype

    with mock.patch.object(modeling_utils, infer.__name__, as_stored), mapped.ignoring_casts():
        yield


def load_checkpoint(folder: str, config: Any = None) -> Any:
    """colbert-ai's `Checkpoint` of a folder, with `config` over what the folder stores."""
    colbert = import_colbert()
    config = config or colbert.infra.ColBERTConfig()
    config.configure(checkpoint=folder)
    checkpoint = colbert.Checkpoint(folder, colbert_config=config, verbose=0)
    checkpoint.amp_manager.activated = False  # autocast, whatever the config says
    if not checkpoint.colbert_config.mask_punctuation:
        checkpoint.skiplist = {}  # left undefined, and read all the same
    return checkpoint
