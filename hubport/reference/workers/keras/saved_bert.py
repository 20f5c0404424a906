"""A SavedModel of TF Hub's or the Model Garden's BERT, or of a Keras model that is built on one."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any

import numpy as np

from .. import disclosures
from ..serve import RefusedError
from ..tensorflow.preprocessing import calls_in, packed_length
from ..tensorflow.saved_models import before_probabilities, load_pure
from ..tf1 import tf
from ..wire import File

_INPUTS = ("ids", "mask", "types", "positions")  # a list without names is in this order
_SPELLINGS = {
    "positions": "masked_lm_positions",
    "mask": "mask",
    "types": "type|segment",
    "ids": "word|input_ids|token",
}


class SavedBert:
    name = f"the SavedModel itself, in TensorFlow {tf.__version__}"

    def __init__(self, folder: File, head: str) -> None:
        self._head, self._assets = head, Path(folder, "assets")
        self.ending: str | None = None
        """What the original makes of its logits: `softmax` or `sigmoid`."""
        if head == "linear":
            folder, self.ending = before_probabilities(folder)
        self.root = self._model = load_pure(folder)
        self.has_tokenizer = _is_text(self._input_specs())
        if head != "linear":
            self._model = self._outermost_model()
        self._specs = self._input_specs()
        lengths = (spec.shape[1] for spec in tf.nest.flatten(self._specs) if spec.shape.rank == 2)
        self.fixed_length: int | None = (
            packed_length(self.root) if _is_text(self._specs) else next(lengths, None)
        )

    def vocabulary(self) -> File:
        """The file from which its own tokenizer is filled."""
        if (path := min(self._assets.glob("*.txt"), default=None)) is None:
            raise RefusedError("the SavedModel takes strings, and has no vocabulary in its assets")
        return str(path)

    def round_weights(self, dtype: str) -> None:
        for variable in tf.train.TrackableView(self.root).descendants():
            if isinstance(variable, tf.Variable) and variable.dtype.is_floating:
                variable.assign(tf.cast(tf.cast(variable, dtype), variable.dtype))

    def __call__(self, ids: Any, mask: Any, types: Any, texts: list[str]) -> dict[str, Any]:
        """A model that takes strings gets the `texts`, of which the arrays were made."""
        specs = tf.nest.flatten(self._specs)
        if _is_text(specs):
            if len(specs) > 1:
                raise RefusedError("the SavedModel takes more than one text, which is not run")
            values = [tf.reshape(texts, [-1, *[1] * (specs[0].shape.rank - 1)])]
        else:
            positions = np.broadcast_to(np.arange(ids.shape[1]), ids.shape)
            given = dict(zip(_INPUTS, (ids, mask, types, positions)))
            values = [tf.cast(given[role], spec.dtype) for role, spec in zip(self._roles(), specs)]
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

    def _outermost_model(self) -> Any:
        """A classifier holds its encoder, and that its language model. Each can be called alone."""
        calls = (call for call in calls_in(self.root) if not _is_text(call[1]))
        return next((each for each, _, results in calls if self._named(results)), self.root)

    def _roles(self) -> list[str]:
        """Which of BERT's inputs each of the model's is."""
        if not isinstance(self._specs, dict):
            roles = [_role_of(spec.name) for spec in tf.nest.flatten(self._specs)]
            named = list(filter(None, dict.fromkeys(roles)))
            return named if len(named) == len(roles) else list(_INPUTS)
        if unknown := [name for name in self._specs if not _role_of(name)]:
            raise RefusedError(f"the SavedModel takes {', '.join(unknown)}, which BERT does not")
        return list(filter(None, map(_role_of, sorted(self._specs))))

    def _input_specs(self) -> Any:
        if callable(self._model):
            return self._model.__call__.concrete_functions[0].structured_input_signature[0][0]
        if "serving_default" not in self._model.signatures:
            raise RefusedError("the SavedModel cannot be called, and has no serving signature")
        return self._model.signatures["serving_default"].structured_input_signature[1]

    def _of_head(self, layer: str, named: dict[str, Any], flat: list[Any]) -> dict[str, Any]:
        """An output has the name of its last layer, or else at least its width."""
        stored = tf.train.TrackableView(self.root).descendants()
        widths = [v.shape[0] for v in stored if getattr(v, "name", None) == f"{layer}/bias:0"]
        found = [value for name, value in named.items() if name in layer.split("/")]
        found = found or [each for each in flat if each.shape[-1] in widths]
        return {"logits": found[0]} if len(found) == 1 else {}

    def _named(self, results: Any) -> dict[str, Any]:
        """The outputs of the head, under their names in transformers."""
        named = results if isinstance(results, dict) else {}
        flat = tf.nest.flatten(results)
        if self._head == "masked-lm":
            return {"logits": named["mlm_logits"]} if "mlm_logits" in named else {}
        if self._head == "linear":  # what it returns shows the kind of head
            if "logits" in named or len(flat) == 1:
                return {"logits": named.get("logits", flat[0])}
            if (layer := disclosures.hint("head_layer")) is not None:  # one of several heads
                return self._of_head(layer, named, flat)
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
        by_rank = {each.shape.rank: each for each in flat if each is not None}
        if len(flat) == 2 and set(by_rank) == {2, 3}:
            return {"last_hidden_state": by_rank[3], "pooler_output": by_rank[2]}
        return {}


def _role_of(name: str | None) -> str | None:
    return next((role for role, words in _SPELLINGS.items() if re.search(words, name or "")), None)


def _is_text(specs: Any) -> bool:
    return any(getattr(spec, "dtype", None) == tf.string for spec in tf.nest.flatten(specs))
