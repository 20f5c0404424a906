"""The original of a transformers folder: transformers itself, on the folder's own files."""

from __future__ import annotations

import inspect
import json
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch
import transformers

from hubport.reference.workers import devices, edits, mapped, private, spill, torch_loading
from hubport.reference.workers.kit import as_array, serve
from hubport.reference.workers.transformers.config import Settings
from hubport.reference.workers.transformers.inputs import Inputs
from hubport.reference.workers.transformers.pretrained import Pretrained
from hubport.reference.workers.wire import PytorchRequest


class PytorchPretrained(Pretrained):
    def __init__(self, request: PytorchRequest) -> None:
        self._files = _weight_files(Path(request["weights"]))
        super().__init__(transformers, request)

    @property
    def reference(self) -> str:
        return f"{self.name} of transformers {transformers.__version__} on the source's files"

    @property
    def parameters(self) -> list[str]:
        return list(inspect.signature(self.model.forward).parameters)

    def round_weights(self, dtype: str) -> None:
        """Sinusoids that the files leave out are computed on loading, so nothing rounds them."""
        state = self.model.state_dict()
        unsaved = state.keys() & private.unsaved_tensors(self.model)
        computed = {name: state[name].clone() for name in unsaved and unsaved - self._stored()}
        torch_loading.round_weights(self.model, dtype)
        self.model.load_state_dict(computed, strict=False)

    def _stored(self) -> set[str]:
        return set(self._read("meta"))

    def _read(self, device: str) -> dict[str, Any]:
        read, state = transformers.modeling_utils.load_state_dict, {}
        with torch_loading.restricting_torch_load():
            for path in (path for path in self._files if path.suffix != ".json"):
                state.update(read(str(path), map_location=device))
        return state

    def _tables(self) -> Iterator[tuple[str, Any]]:
        embeddings = (m for m in self.model.modules() if isinstance(m, torch.nn.Embedding))
        tables = {id(module.weight) for module in embeddings}
        for name, weight in self.model.named_parameters():
            if weight.ndim == 2 and (id(weight) in tables or _is_named_as_table(name)):
                yield name, as_array(weight)

    def _tensors(self, inputs: Inputs) -> Inputs:
        return {name: devices.tensor(array, self.model) for name, array in inputs.items()}

    def _call(self, inputs: Inputs, options: Settings) -> Any:
        return self.model(**self._tensors(inputs), **options)

    def _load(self, model_class: Any, weights: Any) -> Any:
        """From a folder of links, so that no other weights or adapter beside them can be chosen."""
        with TemporaryDirectory() as folder, torch_loading.restricting_torch_load():
            self.config.save_pretrained(folder)  # a generative class looks for it there
            if (edited := edits.Edits()).take_if_needed():
                state = edited.applied(self._read("cpu"))
                torch_loading.save_safetensors(state, Path(folder, "model.safetensors"))
            else:
                for path in self._files:
                    Path(folder, path.name).symlink_to(path)
            model, loading = self._from_pretrained(model_class, folder)
        return self._ready(model, loading["missing_keys"])

    def _from_pretrained(self, model_class: Any, folder: str | None, **options: Any) -> Any:
        options.update(config=self.config, dtype=torch.float32, output_loading_info=True)
        return mapped.from_pretrained(model_class, folder, is_mapped=bool(spill.current), **options)

    def _ready(self, model: Any, missing: Iterable[str]) -> Any:
        self._refuse_missing(sorted(n for n in missing if n.split(".")[0] not in self.absent))
        if spill.current:
            mapped.Stream(model, spill.current)
        return model.eval().requires_grad_(False)


def _weight_files(weights: Path) -> set[Path]:
    """`weights` is a file of them, or the index of several."""
    shards = json.loads(weights.read_bytes())["weight_map"] if weights.suffix == ".json" else {}
    return {weights, *map(weights.with_name, shards.values())}


def _is_named_as_table(name: str) -> bool:
    """Some classes index a plain parameter, or multiply a linear layer's by one-hot rows."""
    return bool(re.search(r"(embeddings?|embed_tokens|rel_pos(_[xy])?_bias)(\.weight)?$", name))


if __name__ == "__main__":
    serve(devices.on_device(PytorchPretrained))
