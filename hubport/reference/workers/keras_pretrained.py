"""The original of a Keras checkpoint: its TensorFlow class in transformers 4.57."""

from __future__ import annotations

import inspect
import json
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from .pretrained_inputs import Inputs, load_tokenizer, record_batches, tokenizer_probes
from .recording import Recording
from .serve import RefusedError, Request, serve
from .tensorflow_setup import import_tensorflow

NAMES_SHOWN = 4


class KerasPretrained:
    def __init__(self, request: Request) -> None:
        self.tf = import_tensorflow()
        import transformers

        self.name, self.absent = f"TF{request['class']}", request["absent_modules"]
        self.reference = (
            f"{self.name} of transformers {transformers.__version__} "
            f"on TensorFlow {self.tf.__version__}"
        )
        model_class = getattr(transformers, self.name, None)
        if model_class is None:
            raise RefusedError(f"transformers {transformers.__version__} has no class {self.name}")
        settings = json.loads(Path(request["config"]).read_bytes())
        self.config = transformers.CONFIG_MAPPING[request["model_type"]].from_dict(settings)
        self.model = self._load(model_class, request["weights"])

        self.tokenizer, self.probes = None, []
        if request["tokenizer"] and request["texts"]:
            self.tokenizer = load_tokenizer(transformers, request["tokenizer"], self.config)
            self.probes = tokenizer_probes(self.tokenizer, request["texts"])

    def record(self) -> Recording:
        parameters = list(inspect.signature(self.model.call).parameters)
        batches = record_batches(
            self._forward, parameters, self.name, self.config, self.tokenizer, self.probes
        )
        return Recording(self.reference, self.probes, batches)

    def round_weights(self, dtype: str) -> None:
        for variable in self.model.weights:
            if variable.dtype.is_floating:
                variable.assign(self.tf.cast(self.tf.cast(variable, dtype), variable.dtype))

    def _forward(self, inputs: Inputs) -> dict[str, Any]:
        tensors = {name: self.tf.constant(array) for name, array in inputs.items()}
        try:
            results = self.model(
                **tensors, output_hidden_states=True, return_dict=True, training=False
            )
        except self.tf.errors.InvalidArgumentError as error:
            cause = " ".join(error.message.partition("Call arguments")[0].split())
            raise RefusedError(
                f"{self.name} cannot run with this config and tokenizer: {cause}"
            ) from error
        unfilled = [f"{module}_output" for module in self.absent]
        return {name: value for name, value in results.items() if name not in unfilled}

    def _load(self, model_class: Any, weights: Request) -> Any:
        if weights["format"] == "h5":
            return self._load_h5(model_class, weights)
        from .keras_objects import load_weights

        model = model_class(self.config)
        model.build_in_name_scope()
        load_weights(model, weights)
        return model

    def _load_h5(self, model_class: Any, weights: Request) -> Any:
        """From a folder of links, so that no other weights or code beside them can be chosen."""
        if "index" in weights:
            links = {Path(path).name: path for path in weights["files"]}
            links["tf_model.h5.index.json"] = weights["index"]
        else:
            links = {"tf_model.h5": weights["files"][0]}
        with TemporaryDirectory() as folder:
            for name, path in links.items():
                Path(folder, name).symlink_to(path)
            model, loading = model_class.from_pretrained(
                folder, config=self.config, use_safetensors=False, output_loading_info=True
            )
        if "index" not in weights:
            _load_top_level(model, weights["files"][0])
        weightless = {layer.name for layer in model.layers if not layer.weights}
        missing = [
            name
            for name in sorted(set(loading["missing_keys"]) - weightless)
            if not any(module in name.split("/") for module in self.absent)
        ]
        if missing:
            raise RefusedError(
                f"{self.name} would fill these at random: {', '.join(missing[:NAMES_SHOWN])}"
            )
        return model


def _load_top_level(model: Any, path: str) -> None:
    """`from_pretrained` silently skips variables that are in no layer, such as `logit_scale`."""
    import h5py

    variables = {variable.name.split("/")[-1]: variable for variable in model.weights}
    with h5py.File(path, "r") as file:
        group = file.get("top_level_model_weights")
        for name in () if group is None else group.attrs.get("weight_names", ()):
            stored = group[name]
            if (variable := variables.get(stored.name.split("/")[-1])) is not None:
                variable.assign(stored[()])


if __name__ == "__main__":
    serve(KerasPretrained)
