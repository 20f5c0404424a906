"""The real colbert-ai, in float32, without a compiler."""

import os
import sys
from typing import Any
from unittest import mock

import torch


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
