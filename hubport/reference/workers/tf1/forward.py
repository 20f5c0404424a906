"""The weaker reference: each family's forward pass in TensorFlow, by its variables' names.

What the variables do not show, such as the activation, it asks of `Config` when it needs it.
"""

from __future__ import annotations

import math
from typing import Any

from .. import disclosures
from ..serve import RefusedError
from . import google_bert, heads
from .config import Config
from .variables import Linear, Variables, tf

_MASKED = -10000.0


class Forward:
    """Gives the same outputs as `OwnGraph`, at any length."""

    def __init__(self, variables: Variables, family: str, config: Config, rows: Any) -> None:
        """`rows` holds, for each id, the row of the stored word embeddings that it looks up."""
        self._variables = variables
        self._family = family
        self._config = config
        self._rows = rows
        self._activation = config.activation()
        self.name = "Google's BERT code" if family == "bert" else "hubport's own forward pass"

    def run(self, inputs: dict[str, Any], layers: list[str]) -> dict[str, Any]:
        inputs = {**inputs, "input_ids": self._rows[inputs["input_ids"]]}
        if self._family != "bert":
            disclosures.patch("the forward pass that stands in for the graph is reimplemented")
        elif layers:
            disclosures.patch("the heads on top of Google's BERT code are reimplemented")
        if self._family == "bert":
            states = google_bert.run(self._variables, self._config, inputs)
        elif self._family == "gpt2":
            states = self._gpt2(inputs["input_ids"])
        else:
            states = self._encoder(inputs)
        outputs = {f"hidden_states.{n}": state for n, state in enumerate(states)}
        outputs.update({layer: self._head(layer, states[-1], inputs) for layer in layers})
        return {name: tf.convert_to_tensor(value).numpy() for name, value in outputs.items()}

    def _encoder(self, inputs: dict[str, Any]) -> list[Any]:
        ids = inputs["input_ids"]
        x = tf.gather(self._get("embeddings/word_embeddings"), ids)
        x += tf.gather(self._get("embeddings/token_type_embeddings"), inputs["token_type_ids"])
        x += self._get("embeddings/position_embeddings")[: ids.shape[1]]
        x = self._norm(x, "embeddings/LayerNorm")
        for projection in ("embeddings_project", "encoder/embedding_hidden_mapping_in"):
            if self._variables.has(f"{projection}/kernel"):
                x = self._dense(x, projection)
        penalty = _MASKED * (1 - tf.cast(inputs["attention_mask"], tf.float32))[:, None, None]
        states = [x]
        if self._family == "albert":
            for scope in self._albert_schedule():
                states.append(self._albert_layer(states[-1], penalty, scope))
        else:
            for scope in self._variables.scopes(r"encoder/layer_\d+"):
                states.append(self._electra_layer(states[-1], penalty, scope))
        return states

    def _albert_schedule(self) -> list[str]:
        groups = self._variables.scopes(r"encoder/transformer/group_\d+")
        count = self._config.depth()
        turns = [groups[layer * len(groups) // count] for layer in range(count)]
        return [s for group in turns for s in self._variables.scopes(rf"{group}/inner_group_\d+")]

    def _albert_layer(self, x: Any, penalty: Any, scope: str) -> Any:
        x = self._norm(x + self._attention(x, penalty, f"{scope}/attention"), f"{scope}/LayerNorm")
        inner = self._activation(self._dense(x, f"{scope}/ffn/intermediate/dense"))
        update = self._dense(inner, f"{scope}/ffn/intermediate/output/dense")
        return self._norm(x + update, f"{scope}/LayerNorm_1")

    def _electra_layer(self, x: Any, penalty: Any, scope: str) -> Any:
        update = self._attention(x, penalty, f"{scope}/attention")
        x = self._norm(x + update, f"{scope}/attention/output/LayerNorm")
        inner = self._activation(self._grouped(x, f"{scope}/intermediate"))
        return self._norm(x + self._grouped(inner, f"{scope}/output"), f"{scope}/output/LayerNorm")

    def _attention(self, x: Any, penalty: Any, scope: str) -> Any:
        query, key, value = (self._dense(x, f"{scope}/self/{n}") for n in ("query", "key", "value"))
        if self._family == "convbert":  # as many heads attend as convolve
            count = convolving_heads(self._variables)
        else:
            count = self._config.head_count()
        context = _attend(query, key, value, count, penalty)
        if self._family == "convbert":
            context = tf.concat([context, self._convolve(x, query, count, f"{scope}/self")], -1)
        return self._dense(context, f"{scope}/output/dense")

    def _convolve(self, x: Any, query: Any, count: int, scope: str) -> Any:
        """ConvBERT's other heads: each position weighs its neighbours with a kernel of its own."""
        depthwise, pointwise, bias = (
            self._get(f"{scope}/conv_attn_key/{name}")
            for name in ("depthwise_kernel", "pointwise_kernel", "bias")
        )
        size = len(depthwise)
        spans = tf.einsum("blkc,kc->blc", _windows(x, size), depthwise[..., 0]) @ pointwise[0]
        kernels = self._dense((spans + tf.reshape(bias, [-1])) * query, f"{scope}/conv_attn_kernel")
        values = _windows(self._dense(x, f"{scope}/conv_attn_point"), size)
        weights = tf.nn.softmax(_split(kernels, count))
        return _joined(tf.einsum("blhk,blkhd->blhd", weights, _split(values, count)))

    def _grouped(self, x: Any, scope: str) -> Any:
        if not self._variables.has(f"{scope}/g_dense/kernel"):
            return self._dense(x, f"{scope}/dense")
        kernel, bias = self._get(f"{scope}/g_dense/kernel"), self._get(f"{scope}/g_dense/bias")
        return _joined(tf.einsum("blgi,gio->blgo", _split(x, len(kernel)), kernel)) + bias

    def _gpt2(self, ids: Any) -> list[Any]:
        def norm(x: Any, scope: str) -> Any:
            return self._normalised(x) * self._get(f"{scope}/g") + self._get(f"{scope}/b")

        def conv1d(x: Any, scope: str) -> Any:
            kernel = tf.reshape(self._get(f"{scope}/w"), [x.shape[-1], -1])
            return x @ kernel + self._get(f"{scope}/b")

        length, count = ids.shape[1], self._config.head_count()
        penalty = -1e10 * (1 - tf.linalg.band_part(tf.ones([length, length]), -1, 0))
        x = tf.gather(self._get("wte"), ids) + self._get("wpe")[:length]
        states = []
        for block in self._variables.scopes(r"h\d+"):
            states.append(x)
            fused = conv1d(norm(x, f"{block}/ln_1"), f"{block}/attn/c_attn")
            query, key, value = tf.split(fused, 3, axis=-1)
            x += conv1d(_attend(query, key, value, count, penalty), f"{block}/attn/c_proj")
            inner = self._activation(conv1d(norm(x, f"{block}/ln_2"), f"{block}/mlp/c_fc"))
            x += conv1d(inner, f"{block}/mlp/c_proj")
        return [*states, norm(x, "ln_f")]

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
        if self._family == "gpt2":
            return tf.matmul(x, self._get("wte"), transpose_b=True)
        scope, transform = heads.word_scopes(self._family)
        x = self._activation(self._dense(x, f"{transform}/dense"))
        x = self._norm(x, f"{transform}/LayerNorm")
        logits = tf.matmul(x, self._get("embeddings/word_embeddings"), transpose_b=True)
        return logits + self._get(f"{scope}/output_bias")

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

    def _get(self, name: str) -> Any:
        is_head = name.startswith(("cls/", "generator_predictions/", "discriminator_predictions/"))
        find = self._variables.anywhere if is_head else self._variables.in_tower
        return self._variables.value(find(name))


def convolving_heads(variables: Variables) -> int:
    """Each of ConvBERT's gets a kernel of its own from one dense layer."""
    all_taps, taps = (
        variables.shapes[variables.in_tower(f"encoder/layer_0/attention/self/{name}")][0]
        for name in ("conv_attn_kernel/bias", "conv_attn_key/depthwise_kernel")
    )
    return all_taps // taps


def _attend(query: Any, key: Any, value: Any, count: int, penalty: Any) -> Any:
    query, key, value = (_split(each, count) for each in (query, key, value))
    scores = tf.einsum("bqhd,bkhd->bhqk", query, key) / math.sqrt(query.shape[-1])
    return _joined(tf.einsum("bhqk,bkhd->bqhd", tf.nn.softmax(scores + penalty), value))


def _windows(x: Any, size: int) -> Any:
    """For each position, the `size` positions around it, as a new third axis."""
    padded = tf.pad(x, [[0, 0], [(size - 1) // 2, size // 2], [0, 0]])
    return tf.stack([padded[:, at : at + x.shape[1]] for at in range(size)], axis=2)


def _split(x: Any, count: int) -> Any:
    return tf.reshape(x, [*x.shape[:-1], count, -1])


def _joined(x: Any) -> Any:
    return tf.reshape(x, [*x.shape[:-2], -1])
