"""The user's own class and inputs, run alike for the original file and for the converted folder."""

from __future__ import annotations

import dataclasses
import importlib
import json
import random
import sys
import zlib
from contextlib import contextmanager
from operator import attrgetter
from pathlib import Path
from typing import Any, Iterator, Mapping

import numpy as np
import torch

from .mapped import bytes_of
from .mapped_class import widening
from .recording import Output
from .wire import INPUT_FILES

CHECKSUMS = "tensor checksums"


def import_named(name: str, folder: Path) -> Any:
    """`module:attribute`, looked for in `folder` first, or `file.py:attribute`."""
    module, _, attribute = name.rpartition(":")
    if module.endswith(".py"):
        folder, module = Path(module).parent, Path(module).stem
    if str(folder) not in sys.path:
        sys.path.insert(0, str(folder))
    return attrgetter(attribute)(importlib.import_module(module))


@contextmanager
def seeded() -> Iterator[None]:
    """Seed every generator for the block, and leave the caller's streams as they were."""
    states = random.getstate(), np.random.get_state()
    gpus = torch.cuda.device_count() if torch.cuda.is_available() else 0
    with torch.random.fork_rng(devices=range(gpus)):
        random.seed(0)
        np.random.seed(0)
        torch.manual_seed(0)
        try:
            yield
        finally:
            random.setstate(states[0])
            np.random.set_state(states[1])


def make_calls(inputs: str, folder: Path) -> list[Any]:
    """A dict is keyword arguments and a tuple positional ones. A list holds several calls."""
    with seeded():
        made = _read(inputs) if inputs.endswith(INPUT_FILES) else import_named(inputs, folder)()
    return made if isinstance(made, list) else [made]


def run(model: Any, call: Any) -> dict[str, Output]:
    """Every number that the model returns, and a checksum of each of its tensors."""
    with seeded(), torch.no_grad(), widening(model):
        saved = model.state_dict(keep_vars=True).values()
        checksums = np.array([zlib.crc32(bytes_of(tensor)) for tensor in saved] or [0])
        if isinstance(call, Mapping):
            results = model(**call)
        else:
            results = model(*call) if isinstance(call, tuple) else model(call)
        arrays = [(CHECKSUMS, checksums), *_numbers(results, "output")]
    return {name: Output.of(array) for name, array in arrays}


def _read(path: str) -> Any:
    if path.endswith(".npz"):
        with np.load(path) as arrays:
            return {name: torch.from_numpy(array) for name, array in arrays.items()}
    if path.endswith(".safetensors"):
        from safetensors.torch import load_file

        return load_file(path)
    if path.endswith(".json"):
        arguments = json.loads(Path(path).read_bytes())
        return {k: torch.tensor(v) if isinstance(v, list) else v for k, v in arguments.items()}
    return torch.load(path, map_location="cpu", weights_only=True)


def _numbers(results: Any, path: str) -> Iterator[tuple[str, Any]]:
    if dataclasses.is_dataclass(results) and not isinstance(results, Mapping):
        results = vars(results)
    if isinstance(results, (list, tuple)):
        results = dict(enumerate(results))
    if isinstance(results, Mapping):
        for key, value in results.items():
            yield from _numbers(value, f"{path}.{key}")
    elif isinstance(results, (torch.Tensor, np.ndarray, np.number, int, float)):
        tensor = torch.as_tensor(results).detach().cpu()
        if tensor.numel():
            tensor = tensor.float() if tensor.dtype == torch.bfloat16 else tensor
            yield path, np.atleast_1d(tensor.numpy())
