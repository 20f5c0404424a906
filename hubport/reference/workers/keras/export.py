"""Writes a converted folder's `tf_model.h5`, loads it back, and repeats the original's batches."""

from __future__ import annotations

import json
import shutil
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from safetensors.numpy import load_file

from ..recording import Batch, Output, Recording
from ..serve import RefusedError, serve
from ..tensorflow.setup import import_tensorflow
from ..wire import KerasExportRequest
from .pretrained import lookup_tables


class Export:
    def __init__(self, request: KerasExportRequest) -> None:
        self.tf = import_tensorflow()
        import transformers

        self.folder, self.scratch = Path(request["folder"]), Path(request["scratch"])
        [name] = json.loads((self.folder / "config.json").read_bytes())["architectures"]
        self.model_class: Any = getattr(transformers, f"TF{name}", None)
        if self.model_class is None:
            raise RefusedError(f"--also tf: transformers 4.57 has no TensorFlow class for {name}")
        self.absent = [f"/{module}/" for module in request["absent_modules"]]

        model = self._checked(*self._from_safetensors())
        model.save_pretrained(self.scratch, max_shard_size=request["max_shard_size"])
        for path in self.scratch.glob("*.h5"):
            self._remove_absent_modules(path)
        # Users get the folder's config, and not the one that was saved just now.
        shutil.copyfile(self.folder / "config.json", self.scratch / "config.json")

    def record(self) -> Recording:
        batches = Recording.load(self.scratch).batches
        if batches:
            model = self._checked(
                *self.model_class.from_pretrained(str(self.scratch), output_loading_info=True)
            )
            self._check_tables(model)
            batches = [self._repeat(model, batch) for batch in batches]
        return Recording(self.model_class.__name__, [], batches)

    def round_weights(self, dtype: str) -> None:
        """They were stored rounded."""

    def _weights(self) -> dict[str, Any]:
        return {
            name: array.astype(np.float32, copy=False)
            for path in self.folder.glob("model*.safetensors")
            for name, array in load_file(path).items()
            if array.dtype.kind not in "iub"  # PyTorch's counters and indices are no weights
        }

    def _check_tables(self, model: Any) -> None:
        """The batches look up few rows. Parity has compared all of them in the safetensors."""
        weights = self._weights().values()
        for name, table in lookup_tables(model):
            twins = [each for each in weights if each.shape == table.shape]
            if twins and not any(np.array_equal(table, twin) for twin in twins):
                raise RefusedError(f"--also tf: {name} does not load back as it was written")

    def _from_safetensors(self) -> Any:
        """What `from_pretrained` would do, if it could read today's safetensors."""
        from transformers.modeling_tf_pytorch_utils import load_pytorch_state_dict_in_tf2_model

        model = self.model_class(self.model_class.config_class.from_pretrained(str(self.folder)))
        model.build_in_name_scope()
        return load_pytorch_state_dict_in_tf2_model(
            model,
            self._weights(),
            allow_missing_keys=True,
            output_loading_info=True,
            tf_to_pt_weight_rename=getattr(model, "tf_to_pt_weight_rename", None),
        )

    def _checked(self, model: Any, loading: dict[str, list[str]]) -> Any:
        missing = [name for name in loading["missing_keys"] if not self._is_absent(name)]
        if missing or loading["unexpected_keys"]:
            raise RefusedError(
                f"--also tf: {self.model_class.__name__} cannot express this model: "
                f"it misses {missing[:4]} and has no place for {loading['unexpected_keys'][:4]}"
            )
        return model

    def _is_absent(self, name: str) -> bool:
        path = "/" + name.replace(".", "/")
        return any(module in path for module in self.absent)

    def _remove_absent_modules(self, path: Path) -> None:
        """Keras saves random values for a module that the original lacks. Loaders should warn."""
        with h5py.File(path, "r+") as file:
            for layer in file.values():
                names = list(layer.attrs.get("weight_names", ()))
                if absent := [name for name in names if self._is_absent(name)]:
                    layer.attrs["weight_names"] = [name for name in names if name not in absent]
                    for name in absent:
                        layer[name][...] = 0  # HDF5 leaves deleted bytes in the file
                        del layer[name]

    def _repeat(self, model: Any, batch: Batch) -> Batch:
        inputs = {name: self.tf.constant(array) for name, array in batch.inputs.items()}
        results = model(**inputs, output_hidden_states=True, return_dict=True, training=False)
        outputs = {}
        for name, wanted in batch.outputs.items():
            value = results
            for key in name.split("."):
                value = value[int(key) if key.isdigit() else key]
            table = Output.of(np.asarray(value)).values[wanted.rows]
            # Columns past the original's vocabulary are aliases of its unknown token.
            values = table[:, : wanted.shape[-1]] if "logits" in name else table
            outputs[name] = Output(wanted.shape, wanted.rows, values)
        return Batch(batch.inputs, outputs)


if __name__ == "__main__":
    serve(Export)
