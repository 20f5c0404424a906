"""A BERT from TF Hub or the Model Garden, run as the SavedModel that it is."""

from __future__ import annotations

from typing import Any

import numpy as np

from hubport.reference.workers.kit import File, RefusedError
from hubport.reference.workers.tensorflow.saved_models import load_pure

from .variables import tf

_INPUTS = ("input_word_ids", "input_mask", "input_type_ids")  # a list of them is in this order


class SavedBert:
    name = f"the SavedModel itself, in TensorFlow {tf.__version__}"

    def __init__(self, folder: File, head: str) -> None:
        self._head = head
        self._root = load_pure(folder)
        self._model = getattr(self._root, "mlm", self._root) if head == "masked-lm" else self._root
        self._specs = self._input_specs()
        lengths = (spec.shape[1] for spec in tf.nest.flatten(self._specs) if spec.shape.rank == 2)
        self.fixed_length: int | None = next(lengths, None)

    def round_weights(self, dtype: str) -> None:
        for variable in tf.train.TrackableView(self._root).descendants():
            if isinstance(variable, tf.Variable) and variable.dtype.is_floating:
                variable.assign(tf.cast(tf.cast(variable, dtype), variable.dtype))

    def __call__(self, ids: Any, mask: Any, types: Any) -> dict[str, Any]:
        given = dict(zip(_INPUTS, (ids, mask, types)))
        given["masked_lm_positions"] = np.broadcast_to(np.arange(ids.shape[1]), ids.shape)
        names = sorted(self._specs) if isinstance(self._specs, dict) else list(given)
        if unknown := [name for name in names if name not in given]:
            raise RefusedError(f"the SavedModel takes {', '.join(unknown)}, which BERT does not")
        specs = tf.nest.flatten(self._specs)
        values = [tf.cast(given[name], spec.dtype) for name, spec in zip(names, specs)]
        inputs = tf.nest.pack_sequence_as(self._specs, values)
        if callable(self._model):
            results = self._model(inputs)
        else:
            results = self._model.signatures["serving_default"](**inputs)
        if not (outputs := self._named(results)):
            raise RefusedError(
                "the SavedModel returns nothing to compare this task's model with "
                "(--no-verify converts without running it)"
            )
        return outputs

    def _input_specs(self) -> Any:
        if callable(self._model):
            return self._model.__call__.concrete_functions[0].structured_input_signature[0][0]
        if "serving_default" not in self._model.signatures:
            raise RefusedError("the SavedModel cannot be called, and has no serving signature")
        return self._model.signatures["serving_default"].structured_input_signature[1]

    def _named(self, results: Any) -> dict[str, Any]:
        """The outputs of the head, under their names in transformers."""
        named = results if isinstance(results, dict) else {}
        flat = tf.nest.flatten(results)
        if self._head == "masked-lm":
            return {"logits": named["mlm_logits"]} if "mlm_logits" in named else {}
        if self._head == "linear":  # what it returns shows the kind of head
            if "logits" in named or len(flat) == 1:
                return {"logits": named.get("logits", flat[0])}
            ends = flat if not named else flat[::-1]  # a dictionary is flattened by its keys
            return dict(zip(("start_logits", "end_logits"), ends)) if len(flat) == 2 else {}
        if "sequence_output" in named:
            layers = enumerate(named.get("encoder_outputs", []), 1)
            outputs = {f"hidden_states.{n}": state for n, state in layers}
            outputs["last_hidden_state"] = named["sequence_output"]
            if "pooled_output" in named:
                outputs["pooler_output"] = named["pooled_output"]
            return outputs
        # Older exports return the two as a list, in either order.
        by_rank = {each.shape.rank: each for each in flat}
        if len(flat) == 2 and set(by_rank) == {2, 3}:
            return {"last_hidden_state": by_rank[3], "pooler_output": by_rank[2]}
        return {}
