"""The weaker reference: each family's forward pass in TensorFlow, by its variables' names.

What the variables do not show, such as the activation, it asks of `Config` when it needs it.
"""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Any

from .. import disclosures
from ..serve import RefusedError
from ..tensorflow.text_inputs import POSITIONS, TYPES, WORDS
from . import heads
from .config import Config
from .variables import Linear, Variables, tf

if TYPE_CHECKING:
    from .landmarks import Landmarks

_MASKED = -10000.0


class Forward(ABC):
    """Gives the same outputs as `OwnGraph`, at any length. A subclass defines `_states`."""

    name = "hubport's own forward pass"

    def __init__(
        self, variables: Variables, landmarks: Landmarks, config: Config, rows: Any
    ) -> None:
        """`rows` holds, for each id, the row of the stored word embeddings that it looks up."""
        self._variables = variables
        self._landmarks = landmarks
        self._config = config
        self._rows = rows
        self._activation = config.activation()

    def run(self, inputs: dict[str, Any], layers: list[str]) -> dict[str, Any]:
        inputs = {**inputs, "input_ids": self._rows[inputs["input_ids"]]}
        self._disclose(layers)
        states = self._states(inputs)
        outputs = {f"hidden_states.{n}": state for n, state in enumerate(states)}
        outputs.update({layer: self._head(layer, states[-1], inputs) for layer in layers})
        return {name: tf.convert_to_tensor(value).numpy() for name, value in outputs.items()}

    @abstractmethod
    def _states(self, inputs: dict[str, Any]) -> list[Any]:
        """The hidden states, as transformers counts them."""

    def _disclose(self, layers: list[str]) -> None:
        disclosures.patch("the forward pass that stands in for the graph is reimplemented")

    def _head(self, layer: str, x: Any, inputs: dict[str, Any]) -> Any:
        if layer == heads.WORDS:
            return self._words(tf.gather(x, inputs["positions"], batch_dims=1))
        if layer == heads.REPLACED:
            inner = self._activation(self._dense(x, "discriminator_predictions/dense"))
            return self._dense(inner, "discriminator_predictions/dense_1")
        if layer in heads.SPAN_ENDS:
            return self._linear(x, self._variables.task_layers()[heads.SPAN_ENDS.index(layer)])
        if layer == heads.SQUAD or (
            layer == heads.LINEAR and disclosures.hint("task") != "text-classification"
        ):
            return self._task(x)
        pooled = x[:, :1]
        if self._variables.has("pooler/dense/kernel"):
            pooled = tf.tanh(self._dense(pooled, "pooler/dense"))
        if layer == heads.SENTENCES:
            weights = self._get("cls/seq_relationship/output_weights")
            return pooled @ tf.transpose(weights) + self._get("cls/seq_relationship/output_bias")
        return pooled if layer == heads.POOLER else self._task(pooled)

    def _words(self, x: Any) -> Any:
        landmarks = self._landmarks
        if scope := landmarks.word_transform:
            x = self._norm(self._activation(self._dense(x, f"{scope}/dense")), f"{scope}/LayerNorm")
        logits = tf.matmul(x, self._table(WORDS), transpose_b=True)
        return logits + self._get(landmarks.word_bias) if landmarks.word_bias else logits

    def _task(self, x: Any) -> Any:
        if len(layers := self._variables.task_layers()) != 1:
            raise RefusedError(f"without a graph, a head of {len(layers)} layers cannot be run")
        return self._linear(x, layers[0])

    def _linear(self, x: Any, layer: Linear) -> Any:
        weight, bias = map(self._variables.value, layer)
        # Google's scripts keep a row for each label, and `tf.layers` a column.
        is_square = weight.shape[0] == weight.shape[1]
        by_rows = layer.weight.endswith("weights") if is_square else len(weight) == len(bias)
        return tf.matmul(x, weight, transpose_b=by_rows) + bias

    def _dense(self, x: Any, scope: str) -> Any:
        return tf.matmul(x, self._get(f"{scope}/kernel")) + self._get(f"{scope}/bias")

    def _norm(self, x: Any, scope: str) -> Any:
        return self._normalised(x) * self._get(f"{scope}/gamma") + self._get(f"{scope}/beta")

    def _normalised(self, x: Any) -> Any:
        mean, variance = tf.nn.moments(x, [-1], keepdims=True)
        return (x - mean) * tf.math.rsqrt(variance + self._config.epsilon())

    def _table(self, name: str) -> Any:
        return self._get(self._landmarks.tables[name])

    def _get(self, name: str) -> Any:
        is_head = name.startswith(("cls/", "generator_predictions/", "discriminator_predictions/"))
        find = self._variables.anywhere if is_head else self._variables.in_tower
        return self._variables.value(find(name))


class Encoder(Forward):
    """BERT's encoder, with the projection of the embeddings that ELECTRA and ALBERT add."""

    def _states(self, inputs: dict[str, Any]) -> list[Any]:
        ids = inputs["input_ids"]
        x = tf.gather(self._table(WORDS), ids)
        x += tf.gather(self._table(TYPES), inputs["token_type_ids"])
        x += self._table(POSITIONS)[: ids.shape[1]]
        x = self._norm(x, "embeddings/LayerNorm")
        for projection in ("embeddings_project", "encoder/embedding_hidden_mapping_in"):
            if self._variables.has(f"{projection}/kernel"):
                x = self._dense(x, projection)
        penalty = _MASKED * (1 - tf.cast(inputs["attention_mask"], tf.float32))[:, None, None]
        states = [x]
        for scope in self._schedule():
            states.append(self._layer(states[-1], penalty, scope))
        return states

    def _schedule(self) -> list[str]:
        """The scopes of the layers, in the order in which they run."""
        return self._variables.scopes(self._landmarks.layers)

    def _layer(self, x: Any, penalty: Any, scope: str) -> Any:
        update = self._attention(x, penalty, f"{scope}/attention")
        x = self._norm(x + update, f"{scope}/attention/output/LayerNorm")
        inner = self._activation(self._grouped(x, f"{scope}/intermediate"))
        return self._norm(x + self._grouped(inner, f"{scope}/output"), f"{scope}/output/LayerNorm")

    def _attention(self, x: Any, penalty: Any, scope: str) -> Any:
        projected = [self._dense(x, f"{scope}/self/{n}") for n in ("query", "key", "value")]
        context = self._context(x, projected, penalty, f"{scope}/self")
        return self._dense(context, f"{scope}/output/dense")

    def _context(self, x: Any, projected: list[Any], penalty: Any, scope: str) -> Any:
        return attend(projected, self._config.head_count(), penalty)

    def _grouped(self, x: Any, scope: str) -> Any:
        if not self._variables.has(f"{scope}/g_dense/kernel"):
            return self._dense(x, f"{scope}/dense")
        kernel, bias = self._get(f"{scope}/g_dense/kernel"), self._get(f"{scope}/g_dense/bias")
        return join_heads(tf.einsum("blgi,gio->blgo", split_heads(x, len(kernel)), kernel)) + bias


def attend(projected: list[Any], count: int, penalty: Any) -> Any:
    """Attention with `count` heads on a query, a key and a value. The scores get the `penalty`."""
    query, key, value = (split_heads(each, count) for each in projected)
    scores = tf.einsum("bqhd,bkhd->bhqk", query, key) / math.sqrt(query.shape[-1])
    return join_heads(tf.einsum("bhqk,bkhd->bqhd", tf.nn.softmax(scores + penalty), value))


def split_heads(x: Any, count: int) -> Any:
    return tf.reshape(x, [*x.shape[:-1], count, -1])


def join_heads(x: Any) -> Any:
    return tf.reshape(x, [*x.shape[:-2], -1])
