import dataclasses
import json
import shutil
from unittest.mock import patch

import pytest

from hubport import Recipe
from hubport.formats.tf_bundle import read_bundle
from hubport.registry import plan_conversion


@pytest.fixture
def plan(tf1_checkpoint, tmp_path_factory):
    """Plans a forged checkpoint with `files` written, updated or (if None) removed beside it."""

    def plan(name, *, files=None, graph=True, change=dict, **options):
        folder = shutil.copytree(tf1_checkpoint(name), tmp_path_factory.mktemp(name) / "source")
        for file, content in ((files or {}) | ({} if graph else {"model.ckpt.meta": None})).items():
            rewrite(folder / file, content)
        bundle = read_bundle(folder / "model.ckpt")
        bundle = dataclasses.replace(bundle, tensors=change(bundle.tensors))
        with patch("hubport.formats.tf_bundle.read_bundle", return_value=bundle):
            return plan_conversion(folder, Recipe(**options))

    return plan


def rewrite(path, content):
    if content is None:
        path.unlink(missing_ok=True)
    elif isinstance(content, dict):
        before = json.loads(path.read_text()) if path.exists() else {}
        path.write_text(json.dumps(before | content))
    else:
        path.write_text(content)
