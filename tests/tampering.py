"""Ways to spoil a converted folder, and to run what its card says."""

import json
import re
from contextlib import chdir, contextmanager, redirect_stdout
from io import StringIO

from safetensors.torch import load_file, save_file


@contextmanager
def editing_weights(folder):
    path = folder / "model.safetensors"
    yield (tensors := {name: tensor.clone() for name, tensor in load_file(path).items()})
    save_file(tensors, path, metadata={"format": "pt"})


@contextmanager
def editing_json(path):
    yield (content := json.loads(path.read_bytes()))
    path.write_text(json.dumps(content))


def run_snippet(card, folder):
    """Run the card's first Python example in `folder`, and return what it printed."""
    with chdir(folder), redirect_stdout(StringIO()) as printed:
        exec(snippets(card)[0], {})
    return printed.getvalue()


def snippets(card):
    return re.findall(r"```python\n(.*?)```", card, re.DOTALL)
