"""The Model Garden's BERT written out in TensorFlow, for a checkpoint that comes with no graph."""

from __future__ import annotations

from typing import Any

from hubport.reference.workers.kit import RefusedError, disclosures
from hubport.reference.workers.tf1 import Config, attend

from .variables import ANY_LOGITS, POSITIONS, SENTENCE_LOGITS, TYPES, WORDS, Variables, tf


class ForwardPass:
    name = (
        f"hubport's own forward pass of the Model Garden's BERT in TensorFlow {tf.__version__} "
        "(the checkpoint has no graph that hubport runs)"
    )
    fixed_length = None

    def __init__(self, variables: Variables, config: Config, head: str) -> None:
        if config.value("norm_first", lambda flag: isinstance(flag, bool)):
            raise RefusedError("the reference has no layers that normalise first")
        self._config = config
        self._head = head
        self._activation = config.activation()
        self._weight, self._has = variables.weight, variables.has
        disclosures.patch("the Model Garden's forward pass is reimplemented")

    def __call__(self, ids: Any, mask: Any, types: Any) -> dict[str, Any]:
        words = self._weight(WORDS)
        state = tf.gather(words, ids) + self._weight(POSITIONS)[: ids.shape[1]]
        state += tf.gather(self._weight(TYPES), types)
        states = [self._norm("embeddings/layer_norm", state)]
        while self._has(f"layer_{len(states) - 1}/output/kernel"):
            states.append(self._layer(f"layer_{len(states) - 1}", states[-1], mask))
        outputs = {f"hidden_states.{n}": each for n, each in enumerate(states)}

        state = states[-1]
        if self._head == "masked-lm":
            state = self._activation(self._dense("cls/predictions/transform/dense", state))
            state = self._norm("cls/predictions/transform/LayerNorm", state)
            bias = self._weight("cls/predictions/output_bias/bias")
            outputs["logits"] = tf.matmul(state, words, transpose_b=True) + bias
        elif self._head == "linear":
            outputs["logits"] = self._linear_head(state)
        elif self._has("pooler_transform/kernel"):
            outputs["pooler_output"] = self._pooled(state)
        return outputs

    def _linear_head(self, state: Any) -> Any:
        if self._has(f"{SENTENCE_LOGITS}/kernel"):
            return self._dense(SENTENCE_LOGITS, self._pooled(state))
        is_pooled = disclosures.hint("task") == "text-classification"
        return self._dense(ANY_LOGITS, self._pooled(state) if is_pooled else state)

    def _pooled(self, state: Any) -> Any:
        return tf.tanh(self._dense("pooler_transform", state[:, 0]))

    def _layer(self, layer: str, state: Any, mask: Any) -> Any:
        attended = self._attention(f"{layer}/self_attention", state, mask)
        state = self._norm(f"{layer}/self_attention_layer_norm", state + attended)
        inner = self._activation(self._dense(f"{layer}/intermediate", state))
        output = self._dense(f"{layer}/output", inner)
        return self._norm(f"{layer}/output_layer_norm", state + output)

    def _attention(self, scope: str, state: Any, mask: Any) -> Any:
        projected = [self._dense(f"{scope}/{part}", state) for part in ("query", "key", "value")]
        penalty = -1e9 * tf.cast(1 - mask, tf.float32)[:, None, None]
        context = attend(projected, self._config.head_count(), penalty)
        return self._dense(f"{scope}/attention_output", context)

    def _dense(self, scope: str, state: Any) -> Any:
        """Attention's kernels and biases may have an axis for the heads, which is flattened."""
        kernel = tf.reshape(self._weight(f"{scope}/kernel"), [state.shape[-1], -1])
        return tf.matmul(state, kernel) + tf.reshape(self._weight(f"{scope}/bias"), [-1])

    def _norm(self, scope: str, state: Any) -> Any:
        mean, variance = tf.nn.moments(state, [-1], keepdims=True)
        beta, gamma = self._weight(f"{scope}/beta"), self._weight(f"{scope}/gamma")
        epsilon = self._config.epsilon()
        return tf.nn.batch_normalization(state, mean, variance, beta, gamma, epsilon)
