"""The real colbert-ai, from hubport's runtime.

python -m forge.colbert_kit TEXTS.json OUT.npz FOLDER...   embeds texts with each folder
"""

import json
import sys
from pathlib import Path

import numpy as np
import torch

from hubport.reference.runtimes import COLBERT

sys.path.insert(0, str(COLBERT.install()))

# Only now: the family's package imports tokenizers, which has to be the runtime's.
from hubport.families.pytorch.colbert.reference.setup import import_colbert, load_checkpoint

colbert = import_colbert()


def embed(folder, queries, documents):
    """Each text's vectors, as `query.0`, `document.0` and so on."""
    checkpoint = load_checkpoint(str(folder))
    sides = {
        "query": checkpoint.queryFromText(queries),
        "document": checkpoint.docFromText(documents, keep_dims=False),
    }
    return {f"{side}.{n}": v.numpy() for side, each in sides.items() for n, v in enumerate(each)}


def save_dnn(model, path, arguments):
    """As v1's training saved: from DistributedDataParallel, with the optimizer's state."""
    optimizer = torch.optim.AdamW(model.parameters(), lr=0.0)
    for parameter in model.parameters():
        parameter.grad = torch.ones_like(parameter)
    optimizer.step()
    state = {"bert.embeddings.position_ids": model.LM.embeddings.position_ids, **model.state_dict()}
    saved = {
        "epoch": 0,
        "batch": 32000,
        "model_state_dict": {f"module.{name}": tensor for name, tensor in state.items()},
        "optimizer_state_dict": optimizer.state_dict(),
        "arguments": arguments,
    }
    torch.save(saved, path)


if __name__ == "__main__":
    texts, out, *folders = map(Path, sys.argv[1:])
    texts = json.loads(texts.read_bytes())
    vectors = {f"{f.name}/{key}": v for f in folders for key, v in embed(f, **texts).items()}
    np.savez(out, **vectors)
