"""The original of a `flax_model.msgpack`: its Flax class in transformers 4.57."""

from __future__ import annotations

import copy
import inspect
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, ClassVar, Iterator

import jax
import numpy as np
import transformers
from flax.serialization import msgpack_restore, msgpack_serialize
from flax.traverse_util import flatten_dict, unflatten_dict
from transformers.modeling_flax_outputs import FlaxBaseModelOutput

from .. import disclosures
from ..edits import Edits
from ..recording import Recording
from ..serve import RefusedError, serve
from ..transformers.config import Settings
from ..transformers.inputs import Inputs
from ..transformers.pretrained import Pretrained
from ..transformers.searches import NOT_IN_FLAX
from ..wire import FlaxRequest, Shards

_WHOLE = "flax_model.msgpack"


def uninitialised(model_class: Any) -> Any:
    """The class with shapes in place of random weights, which are slow to draw and hide gaps."""

    def init_weights(model: Any, key: Any, input_shape: Any) -> Any:
        return jax.eval_shape(lambda: model_class.init_weights(model, key, input_shape))

    return type(model_class.__name__, (model_class,), {"init_weights": init_weights})


class FlaxPretrained(Pretrained):
    class_prefix = "Flax"
    # The ban on repeated n-grams raises an error on this version of JAX.
    ignored_settings: ClassVar[Settings] = {**NOT_IN_FLAX, "no_repeat_ngram_size": 0}

    def __init__(self, request: FlaxRequest) -> None:
        super().__init__(transformers, request)
        if _is_sparse(self.config):
            # Up to this length, PyTorch's class attends to everything. Flax's cannot run so few.
            dense = (5 + 2 * self.config.num_random_blocks) * self.config.block_size
            self._lengths = replace(self._lengths, text=min(self._lengths.text, dense))
            disclosures.patch("BigBird's attention, which is set to original_full")
            disclosures.assume(f"block-sparse attention, which texts of over {dense} tokens get")

    @property
    def reference(self) -> str:
        return (
            f"Flax{self.name} of transformers {transformers.__version__} on JAX {jax.__version__}"
        )

    @property
    def parameters(self) -> list[str]:
        return list(self._arguments)

    @property
    def _arguments(self) -> dict[str, str]:
        """Flax's name for each, by PyTorch's. Only the speech encoder-decoder's differ."""
        names = inspect.signature(self.model.__call__).parameters
        return {"input_values" if name == "inputs" else name: name for name in names}

    def record(self) -> Recording:
        recording = super().record()
        if _is_sparse(self.config):
            recording.config["attention_type"] = self.config.attention_type
        if self.config.model_type == "llama":  # its output layer is its own, whatever this says
            recording.config.pop("tie_word_embeddings", None)
        return recording

    def round_weights(self, dtype: str) -> None:
        self.model.params = jax.tree.map(lambda each: _floats_as(dtype, each), self.model.params)

    def _weight_count(self) -> int:
        return sum(each.size for each in jax.tree.leaves(self.model.params))

    def _tables(self) -> Iterator[tuple[str, Any]]:
        for name, values in flatten_dict(self.model.params, sep="/").items():
            if name.endswith("/embedding"):
                yield name, np.asarray(values)

    def _tensors(self, inputs: Inputs) -> Inputs:
        return {name: jax.numpy.asarray(array) for name, array in inputs.items()}

    def _call(self, inputs: Inputs, options: Settings) -> Any:
        tensors = {self._arguments.get(k, k): each for k, each in self._tensors(inputs).items()}
        try:
            return self.model(**tensors, **options)
        except NotImplementedError as error:
            raise RefusedError(f"Flax{self.name} cannot run with this config: {error}") from error

    def _generate(self, inputs: Inputs, options: Settings) -> list[int]:
        """Compiled whole, or making the cache would draw a second set of weights at random."""
        tensors = self._tensors(inputs)
        if self.config.model_type == "encoder-decoder":
            tensors["encoder_outputs"] = self._encoded(tensors)
        prompt = tensors.pop(next(name for name in self.parameters if name in tensors))
        generate = jax.jit(partial(self.model.generate, **options))
        return list(generate(prompt, **tensors, params=self.model.params).sequences[0].tolist())

    def _encoded(self, tensors: Inputs) -> Any:
        """Its own `encode` passes the positions where BERT takes token types, and gives NaN."""
        disclosures.patch("the encoder's output for generate, which a forward pass supplies")
        results = self.model(**tensors, decoder_input_ids=np.zeros((1, 1), np.int32))
        return FlaxBaseModelOutput(last_hidden_state=results.encoder_last_hidden_state)

    def _load(self, model_class: Any, weights: Shards) -> Any:
        config = copy.deepcopy(self.config)
        if _is_sparse(config):
            config.attention_type = "original_full"
        # From a folder of its own, so that no other weights or code beside them can be chosen.
        with TemporaryDirectory() as folder:
            _gather(weights, Path(folder))
            try:
                model = uninitialised(model_class).from_pretrained(folder, config=config)
            except (NotImplementedError, ValueError) as error:
                cause = " ".join(str(error).split()).replace(folder, _WHOLE)
                raise RefusedError(f"Flax{self.name} cannot load it: {cause}") from error
        loaded = flatten_dict(model.params, sep="/")
        missing = [name for name, each in loaded.items() if isinstance(each, jax.ShapeDtypeStruct)]
        self._refuse_missing([n for n in missing if set(self.absent).isdisjoint(n.split("/"))])
        loaded.update({name: np.zeros(loaded[name].shape, np.float32) for name in missing})
        # Some layers would compute in the precision in which their weights are stored.
        exact = {name: _floats_as("float32", each) for name, each in loaded.items()}
        model.params = unflatten_dict(exact, sep="/")
        return model


def _gather(weights: Shards, folder: Path) -> None:
    """Put the weights in `folder` under their usual names, with any edits that are needed."""
    files, edits = [Path(path) for path in weights["files"]], Edits()
    if edits.take_if_needed():
        stored: dict[str, Any] = {}
        for path in files:
            stored.update(flatten_dict(msgpack_restore(path.read_bytes()), sep="/"))
        values = {**stored, **edits.made(stored.__getitem__)}
        edited = {name: values[key] for name, key in edits.keys(stored).items()}
        (folder / _WHOLE).write_bytes(msgpack_serialize(unflatten_dict(edited, sep="/")))
    elif index := weights["index"]:
        (folder / f"{_WHOLE}.index.json").symlink_to(index)
        for path in files:
            (folder / path.name).symlink_to(path)
    else:
        (folder / _WHOLE).symlink_to(files[0])


def _floats_as(dtype: str, values: Any) -> Any:
    """Rounded to `dtype`, and held in float32."""
    if not jax.numpy.issubdtype(values.dtype, jax.numpy.floating):
        return values
    return jax.numpy.asarray(values, dtype).astype("float32")


def _is_sparse(config: Any) -> bool:
    return bool(config.model_type == "big_bird" and config.attention_type == "block_sparse")


if __name__ == "__main__":
    serve(FlaxPretrained)
