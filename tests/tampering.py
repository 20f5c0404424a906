"""Ways to spoil a converted folder, and to run what its card says."""

import json
import re
from contextlib import contextmanager

from safetensors.torch import load_file, save_file

from hubport.testing import run_snippet as run_snippet


@contextmanager
def editing_weights(folder):
    path = folder / "model.safetensors"
    yield (tensors := {name: tensor.clone() for name, tensor in load_file(path).items()})
    save_file(tensors, path, metadata={"format": "pt"})


@contextmanager
def editing_json(path):
    yield (content := json.loads(path.read_bytes()))
    path.write_text(json.dumps(content))


def snippets(card):
    return re.findall(r"```python\n(.*?)```", card, re.DOTALL)
