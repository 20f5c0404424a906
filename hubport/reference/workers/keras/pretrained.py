"""The original of a Keras checkpoint: its TensorFlow class in transformers 4.57."""

from __future__ import annotations

import inspect
import re
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Iterator

import h5py

from ..edits import Edits
from ..serve import RefusedError, serve
from ..tensorflow.setup import import_tensorflow
from ..transformers.config import Settings
from ..transformers.inputs import Inputs
from ..transformers.pretrained import Pretrained
from ..transformers.searches import NOT_IN_TENSORFLOW
from ..wire import File, KerasRequest, Shards
from .edited import EditedVariables, ShardedVariables, Stored
from .objects import H5Variables, StoredVariables, load_weights

# Most of these classes keep a table as a plain variable, so only its name tells what it is.
_TABLE = re.compile(r".*(/embeddings|(embed[^/]*|wte|shared)[./]weight)")
_ONE_HOT_TABLE = re.compile(r".*/rel_pos(_[xy])?_bias/kernel")  # in LayoutLMv3


def lookup_tables(model: Any) -> Iterator[tuple[str, Any]]:
    """The tables of a Keras model, as PyTorch lays them out."""
    is_rotary = getattr(model.config, "position_embedding_type", None) == "rotary"
    for variable in model.weights:
        name = variable.name.split(":")[0]
        if len(variable.shape) != 2 or (is_rotary and "/position_embeddings/" in name):
            continue  # ESM builds a table of positions also where it does not use one
        if _TABLE.fullmatch(name):
            yield name, variable.numpy()
        elif _ONE_HOT_TABLE.fullmatch(name):
            yield name, variable.numpy().T


class KerasPretrained(Pretrained):
    class_prefix = "TF"
    ignored_settings = NOT_IN_TENSORFLOW

    def __init__(self, request: KerasRequest) -> None:
        self.tf = import_tensorflow()
        self._part, self._is_wrapped = request["part"], request["is_wrapped"]
        import transformers

        super().__init__(transformers, request)

    @property
    def reference(self) -> str:
        return (
            f"TF{self.name} of transformers {self.transformers.__version__} "
            f"on TensorFlow {self.tf.__version__}"
        )

    @property
    def parameters(self) -> list[str]:
        return list(inspect.signature(self.model.call).parameters)

    def round_weights(self, dtype: str) -> None:
        for variable in self.model.weights:
            if variable.dtype.is_floating:
                variable.assign(self.tf.cast(self.tf.cast(variable, dtype), variable.dtype))

    def _tables(self) -> Iterator[tuple[str, Any]]:
        return lookup_tables(self.model)

    def _tensors(self, inputs: Inputs) -> Inputs:
        """Ids are int32, as a tokenizer gives them to TensorFlow. `generate` takes no others."""
        return {
            name: self.tf.constant(array, "int32" if array.dtype.kind == "i" else None)
            for name, array in inputs.items()
        }

    def _call(self, inputs: Inputs, options: Settings) -> Any:
        try:
            return self.model(**self._tensors(inputs), **options, training=False)
        except self.tf.errors.InvalidArgumentError as error:
            cause = " ".join(error.message.partition("Call arguments")[0].split())
            raise RefusedError(
                f"TF{self.name} cannot run with this config and tokenizer: {cause}"
            ) from error

    def _load(self, model_class: Any, weights: Shards | File) -> Any:
        stored: Stored
        if not isinstance(weights, dict):
            stored = StoredVariables(weights, self._part)
        elif self._is_wrapped or Edits().take_if_needed():
            first = weights["files"][0]
            stored = ShardedVariables(weights) if weights["index"] else H5Variables(first)
        else:
            return self._load_h5(model_class, weights)
        model = model_class(self.config)
        model.build_in_name_scope()
        load_weights(model, EditedVariables(stored))
        return model

    def _load_h5(self, model_class: Any, weights: Shards) -> Any:
        """From a folder of links, so that no other weights or code beside them can be chosen."""
        if weights["index"]:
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
        if not weights["index"]:
            _load_top_level(model, weights["files"][0])
        weightless = {layer.name for layer in model.layers if not layer.weights}
        missing = sorted(set(loading["missing_keys"]) - weightless)
        self._refuse_missing([n for n in missing if set(self.absent).isdisjoint(n.split("/"))])
        return model


def _load_top_level(model: Any, path: File) -> None:
    """`from_pretrained` silently skips variables that are in no layer, such as `logit_scale`."""
    variables = {variable.name.split("/")[-1]: variable for variable in model.weights}
    with h5py.File(path, "r") as file:
        group = file.get("top_level_model_weights")
        for name in () if group is None else group.attrs.get("weight_names", ()):
            stored = group[name]
            if (variable := variables.get(stored.name.split("/")[-1])) is not None:
                variable.assign(stored[()])


if __name__ == "__main__":
    serve(KerasPretrained)
