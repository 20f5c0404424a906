"""Ways to spoil a copy of a source. Each gives a function of its folder."""

import dataclasses
import json
from argparse import Namespace
from contextlib import contextmanager
from unittest.mock import patch

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file

from hubport import Recipe, convert
from hubport.formats.tensor import Tensor
from hubport.formats.tf_bundle import read_bundle
from hubport.formats.torch_file import read_torch_file
from tests.standin_hub.fixture import standing_in
from tests.tampering import editing_json

REPO = "acme/model"


def without(*names):
    return lambda folder: [(folder / name).unlink() for name in names]


def write(name, text):
    def change(folder):
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(text)

    return change


def edit(name, alter):
    return lambda folder: (folder / name).write_text(alter((folder / name).read_text()))


def copy(old, new):
    return lambda folder: (folder / new).write_bytes((folder / old).read_bytes())


def stating(name, **values):
    """Update a JSON file, which is made if need be. None removes a key."""

    def change(folder):
        path = folder / name
        content = (json.loads(path.read_bytes()) if path.exists() else {}) | values
        path.write_text(json.dumps({k: v for k, v in content.items() if v is not None}))

    return change


def saved(alter, name="*"):
    """Change, in place, what the folder's one torch file holds."""

    def change(folder):
        [path] = (each for each in folder.glob(name) if each.suffix in (".pt", ".dnn"))
        alter(content := torch.load(path, weights_only=False))
        torch.save(content, path)

    return change


def options(*sections, **values):
    """Set options of a fairseq checkpoint, by default in its model and its task."""

    def alter(content):
        config = content.get("cfg")
        for name in sections or ("model", "task"):
            if config and config.get(name) is None:
                config[name] = {}
            section = content.get("args") or config[name]
            (vars(section) if isinstance(section, Namespace) else section).update(values)

    return saved(alter)


def as_state_dict(alter=dict):
    """Replace model.safetensors by a bare state dict."""

    def change(folder):
        torch.save(alter(load_file(folder / "model.safetensors")), folder / "model.pt")
        (folder / "model.safetensors").unlink()

    return change


def layer_in(name, *shape):
    def change(folder):
        (path := folder / name).parent.mkdir(exist_ok=True)
        save = save_file if path.suffix == ".safetensors" else torch.save
        save({"linear.weight": torch.ones(shape)}, path)

    return change


def variables(alter):
    """Change a TensorFlow checkpoint as it is read, since writing one takes TensorFlow."""

    def read(prefix):
        bundle = read_bundle(prefix)
        return dataclasses.replace(bundle, tensors=alter(bundle.tensors))

    return lambda _: patch("hubport.formats.tf_bundle.read_bundle", read)


def as_read(alter):
    """Change a torch file as it is read, where only fairseq could unpickle it."""

    def read(path):
        alter(content := read_torch_file(path))
        return content

    return lambda _: patch("hubport.formats.torch_file.read_torch_file", read)


def more_variables(shapes):
    added = {name: Tensor.of(np.ones(shape, "f4")) for name, shape in shapes.items()}
    return variables(lambda tensors: tensors | added)


def patching(name, value):
    return lambda _: patch(name, value)


def on_hub(files=None, *, user=None, **attributes):
    """A stand-in Hub with the repo `REPO`. `user` has the rights of whoever runs the command."""

    @contextmanager
    def change(_):
        with pytest.MonkeyPatch.context() as monkeypatch, standing_in(monkeypatch) as hub:
            hub.seed(REPO, {"README.md": "A model."} | (files or {}))
            vars(hub.repo(REPO)).update(attributes)
            if user is not None:
                monkeypatch.setenv("HF_TOKEN", hub.add_user("visitor", **user))
            yield

    return change


def with_bytes(name, old, new):
    return lambda folder: (folder / name).write_bytes(
        (folder / name).read_bytes().replace(old, new)
    )


def converted(**summary):
    """Add a conversion as `converted/`, whose hubport.json says this of its model."""

    def change(folder):
        convert(folder, out := folder / "converted", Recipe(verify=False))
        with editing_json(out / "hubport.json") as manifest:
            manifest["model"].update(summary)

    return change
