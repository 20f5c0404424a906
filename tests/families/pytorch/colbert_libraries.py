"""Loads converted ColBERT folders in each library, against the vectors that forge/ recorded."""

import json
import subprocess
import sys

import numpy as np
from sentence_transformers import MultiVectorEncoder

from tests.conftest import ROOT

COLBERT_AI = [sys.executable, "-m", "forge.colbert_kit"]
PYLATE = [sys.executable, "-m", "forge.pylate_models"]


def assert_as_recorded(vectors, originals, name):
    for key, expected in np.load(originals / f"{name}.npz").items():
        np.testing.assert_allclose(vectors[f"{name}/{key}"], expected, rtol=0, atol=1e-5)


def assert_embeds_alike(folder, originals, name):
    model = MultiVectorEncoder(str(folder), device="cpu")
    texts = json.loads((originals / "texts.json").read_bytes())
    sides = {
        "query": model.encode_query(texts["queries"]),
        "document": model.encode_document(texts["documents"]),
    }
    vectors = {f"{name}/{s}.{n}": v for s, each in sides.items() for n, v in enumerate(each)}
    assert_as_recorded(vectors, originals, name)


def vectors_of(library, texts, folders, work):
    command = [*library, texts, out := work / "vectors.npz", *folders]
    run = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr[-3000:]
    return np.load(out)


def assert_library_embeds_alike(library, originals, folders, work, texts=None):
    """Each of `folders` has the name of its original."""
    vectors = vectors_of(library, texts or originals / "texts.json", folders, work)
    for folder in folders:
        assert_as_recorded(vectors, originals, folder.name)
