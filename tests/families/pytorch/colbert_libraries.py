"""Loads converted ColBERT folders in each library, against the vectors that forge/ recorded."""

import json
import os
import subprocess
import sys

import numpy as np
import pytest
from sentence_transformers import MultiVectorEncoder

from tests.conftest import ROOT

_PYLATE_PYTHON = os.environ.get("HUBPORT_TEST_PYLATE_PYTHON")
_PYLATE_SCRIPT = """
import json, pathlib, sys, numpy
from pylate.models import ColBERT
texts, out, *folders = map(pathlib.Path, sys.argv[1:])
vectors = {}
for folder in folders:
    model = ColBERT(str(folder), device="cpu")
    for side, each in zip(("query", "document"), json.loads(texts.read_bytes()).values()):
        for n, rows in enumerate(model.encode(each, is_query=side == "query")):
            vectors[f"{folder.name}/{side}.{n}"] = rows
numpy.savez(out, **vectors)
"""
COLBERT_AI = [sys.executable, "-m", "forge.colbert_kit"]
PYLATE = [_PYLATE_PYTHON, "-c", _PYLATE_SCRIPT]
needs_pylate = pytest.mark.skipif(
    not _PYLATE_PYTHON, reason="HUBPORT_TEST_PYLATE_PYTHON names no Python"
)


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


def assert_library_embeds_alike(library, originals, folders, work, texts=None):
    """Each of `folders` has the name of its original."""
    command = [*library, texts or originals / "texts.json", out := work / "vectors.npz", *folders]
    run = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr[-3000:]
    for folder in folders:
        assert_as_recorded(np.load(out), originals, folder.name)
