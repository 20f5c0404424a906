"""The original of a transformers folder: transformers itself, on the folder's own files."""

from __future__ import annotations

import inspect
import json
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch
import transformers

from . import devices, torch_loading
from .pretrained_inputs import Inputs, load_tokenizer, record_batches, tokenizer_probes
from .recording import Recording
from .serve import RefusedError, Request, serve

NAMES_SHOWN = 4


class PytorchPretrained:
    def __init__(self, request: Request) -> None:
        self.name, self.absent = request["class"], request["absent_modules"]
        settings = json.loads(Path(request["config"]).read_bytes())
        model_class = getattr(transformers, self.name)
        self.config = model_class.config_class.from_dict(settings)
        self.model = self._load(model_class, Path(request["weights"]))
        self.tokenizer, self.probes = None, []
        if request["tokenizer"] and request["texts"]:
            self.tokenizer = load_tokenizer(transformers, request["tokenizer"], self.config)
            self.probes = tokenizer_probes(self.tokenizer, request["texts"])

    def record(self) -> Recording:
        parameters = list(inspect.signature(self.model.forward).parameters)
        batches = record_batches(
            self._forward, parameters, self.name, self.config, self.tokenizer, self.probes
        )
        reference = f"{self.name} of transformers {transformers.__version__} on the source's files"
        return Recording(reference, self.probes, batches)

    def round_weights(self, dtype: str) -> None:
        torch_loading.round_weights(self.model, dtype)

    def _forward(self, inputs: Inputs) -> dict[str, Any]:
        tensors = {name: devices.tensor(array, self.model) for name, array in inputs.items()}
        results = self.model(**tensors, output_hidden_states=True, return_dict=True)
        unfilled = [f"{module}_output" for module in self.absent]
        return {name: value for name, value in results.items() if name not in unfilled}

    def _load(self, model_class: Any, weights: Path) -> Any:
        """From a folder of links, so that no other weights or adapter beside them can be chosen."""
        names = {weights.name}
        if weights.suffix == ".json":
            names.update(json.loads(weights.read_bytes())["weight_map"].values())
        with TemporaryDirectory() as folder, torch_loading.restricting_torch_load():
            self.config.save_pretrained(folder)  # a generative class looks for it there
            for name in names:
                Path(folder, name).symlink_to(weights.with_name(name))
            model, loading = model_class.from_pretrained(
                folder, config=self.config, dtype=torch.float32, output_loading_info=True
            )
        missing = sorted(n for n in loading["missing_keys"] if n.split(".")[0] not in self.absent)
        if missing:
            raise RefusedError(
                f"{self.name} would fill these at random: {', '.join(missing[:NAMES_SHOWN])}"
            )
        return model.eval().requires_grad_(False)


if __name__ == "__main__":
    serve(devices.on_device(PytorchPretrained))
