"""The Model Garden's BERT written out in TensorFlow, for a checkpoint that comes with no graph."""

from __future__ import annotations

import math
from typing import Any

from .keras_objects import StoredVariables
from .serve import RefusedError, Request
from .tensorflow_setup import import_tensorflow

tf = import_tensorflow()

_ACTIVATIONS = {
    "gelu": tf.nn.gelu,
    "gelu_new": lambda x: tf.nn.gelu(x, approximate=True),
    "gelu_pytorch_tanh": lambda x: tf.nn.gelu(x, approximate=True),
    "relu": tf.nn.relu,
    "silu": tf.nn.silu,
    "swish": tf.nn.silu,
}
_FORMER_NAMES = {
    "embedding_postprocessor/position_embeddings": "position_embedding/embeddings",
    "embedding_postprocessor/type_embeddings": "type_embeddings/embeddings",
    "embedding_postprocessor/": "embeddings/",
    "self_attention/self_attention_output": "self_attention/attention_output",
    "self_attention_output": "self_attention/attention_output",
    "predictions/transform/logits": "sentence_prediction/logits",
}


class ForwardPass:
    name = (
        f"hubport's own forward pass of the Model Garden's BERT in TensorFlow {tf.__version__} "
        "(the checkpoint has no graph)"
    )
    fixed_length = None

    def __init__(self, request: Request) -> None:
        if request["activation"] not in _ACTIVATIONS:
            raise RefusedError(f"the reference has no activation {request['activation']}")
        self._request = request
        self._activation = _ACTIVATIONS[request["activation"]]
        self._stored = StoredVariables(request["prefix"])
        self._keys = {_current(name): key for name, key in self._stored.keys}
        self._dtype = "float32"

    def round_weights(self, dtype: str) -> None:
        self._dtype = dtype

    def __call__(self, ids: Any, mask: Any, types: Any) -> dict[str, Any]:
        words = self._weight("word_embeddings/embeddings")
        state = tf.gather(words, ids)
        state += self._weight("position_embedding/embeddings")[: ids.shape[1]]
        state += tf.gather(self._weight("type_embeddings/embeddings"), types)
        states = [self._norm("embeddings/layer_norm", state)]
        while self._key(f"layer_{len(states) - 1}/output/kernel"):
            states.append(self._layer(f"layer_{len(states) - 1}", states[-1], mask))
        outputs = {f"hidden_states.{n}": each for n, each in enumerate(states)}

        task, state = self._request["task"], states[-1]
        if task == "fill-mask":
            state = self._activation(self._dense("cls/predictions/transform/dense", state))
            state = self._norm("cls/predictions/transform/LayerNorm", state)
            bias = self._weight("cls/predictions/output_bias/bias")
            outputs["logits"] = tf.matmul(state, words, transpose_b=True) + bias
        elif task == "question-answering":
            both = self._dense("sentence_prediction/logits", state)
            outputs["start_logits"], outputs["end_logits"] = tf.unstack(both, axis=-1)
        elif task == "text-classification":
            outputs["logits"] = self._dense("sentence_prediction/logits", self._pooled(state))
        elif self._key("pooler_transform/kernel"):
            outputs["pooler_output"] = self._pooled(state)
        return outputs

    def _pooled(self, state: Any) -> Any:
        return tf.tanh(self._dense("pooler_transform", state[:, 0]))

    def _layer(self, layer: str, state: Any, mask: Any) -> Any:
        attended = self._attention(f"{layer}/self_attention", state, mask)
        state = self._norm(f"{layer}/self_attention_layer_norm", state + attended)
        inner = self._activation(self._dense(f"{layer}/intermediate", state))
        output = self._dense(f"{layer}/output", inner)
        return self._norm(f"{layer}/output_layer_norm", state + output)

    def _attention(self, scope: str, state: Any, mask: Any) -> Any:
        width, heads = state.shape[-1], self._request["heads"]

        def by_head(part: str) -> Any:
            kernel = tf.reshape(self._weight(f"{scope}/{part}/kernel"), (width, heads, -1))
            bias = tf.reshape(self._weight(f"{scope}/{part}/bias"), (heads, -1))
            return tf.einsum("btw,whd->bthd", state, kernel) + bias

        scores = tf.einsum("bqhd,bkhd->bhqk", by_head("query"), by_head("key"))
        padding = tf.cast(1 - mask, tf.float32)[:, None, None]
        shares = tf.nn.softmax(scores / math.sqrt(width // heads) - 1e9 * padding)
        context = tf.einsum("bhqk,bkhd->bqhd", shares, by_head("value"))
        kernel = tf.reshape(self._weight(f"{scope}/attention_output/kernel"), (heads, -1, width))
        bias = self._weight(f"{scope}/attention_output/bias")
        return tf.einsum("bqhd,hdw->bqw", context, kernel) + bias

    def _dense(self, scope: str, state: Any) -> Any:
        return tf.matmul(state, self._weight(f"{scope}/kernel")) + self._weight(f"{scope}/bias")

    def _norm(self, scope: str, state: Any) -> Any:
        mean, variance = tf.nn.moments(state, [-1], keepdims=True)
        beta, gamma = self._weight(f"{scope}/beta"), self._weight(f"{scope}/gamma")
        epsilon = self._request["epsilon"]
        return tf.nn.batch_normalization(state, mean, variance, beta, gamma, epsilon)

    def _weight(self, ending: str) -> Any:
        if (key := self._key(ending)) is None:
            raise RefusedError(f"TensorFlow finds no variable {ending} in the checkpoint")
        return tf.cast(tf.cast(self._stored.read(key), self._dtype), tf.float32)

    def _key(self, ending: str) -> str | None:
        names = [name for name in self._keys if f"/{name}".endswith(f"/{ending}")]
        return self._keys[min(names, key=len)] if names else None


def _current(name: str) -> str:
    for former, current in _FORMER_NAMES.items():
        name = name.replace(former, current)
    return name
