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
from . import google_bert, heads
from .config import Config
from .variables import Linear, Variables, tf

if TYPE_CHECKING:
    from .families import Family

_MASKED = -10000.0


class Forward(ABC):
    """Gives the same outputs as `OwnGraph`, at any length. A subclass runs the layers."""

    name = "hubport's own forward pass"

    def __init__(self, variables: Variables, family: Family, config: Config, rows: Any) -> None:
        """`rows` holds, for each id, the row of the stored word embeddings that it looks up."""
        self._variables = variables
        self._family = family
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
        family = self._family
        if scope := family.word_transform:
            x = self._norm(self._activation(self._dense(x, f"{scope}/dense")), f"{scope}/LayerNorm")
        logits = tf.matmul(x, self._table(WORDS), transpose_b=True)
        return logits + self._get(family.word_bias) if family.word_bias else logits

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
        return self._get(self._family.tables[name])

    def _get(self, name: str) -> Any:
        is_head = name.startswith(("cls/", "generator_predictions/", "discriminator_predictions/"))
        find = self._variables.anywhere if is_head else self._variables.in_tower
        return self._variables.value(find(name))


class GoogleBert(Forward):
    name = "Google's BERT code"

    def _disclose(self, layers: list[str]) -> None:
        if layers:
            disclosures.patch("the heads on top of Google's BERT code are reimplemented")

    def _states(self, inputs: dict[str, Any]) -> list[Any]:
        return google_bert.run(self._variables, self._config, inputs)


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
        return self._variables.scopes(self._family.layers)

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
        return _joined(tf.einsum("blgi,gio->blgo", _split(x, len(kernel)), kernel)) + bias


class Albert(Encoder):
    def _schedule(self) -> list[str]:
        groups = self._variables.scopes(r"encoder/transformer/group_\d+")
        count = self._config.depth()
        turns = [groups[layer * len(groups) // count] for layer in range(count)]
        return [s for group in turns for s in self._variables.scopes(rf"{group}/inner_group_\d+")]

    def _layer(self, x: Any, penalty: Any, scope: str) -> Any:
        x = self._norm(x + self._attention(x, penalty, f"{scope}/attention"), f"{scope}/LayerNorm")
        inner = self._activation(self._dense(x, f"{scope}/ffn/intermediate/dense"))
        update = self._dense(inner, f"{scope}/ffn/intermediate/output/dense")
        return self._norm(x + update, f"{scope}/LayerNorm_1")


class ConvBert(Encoder):
    def _context(self, x: Any, projected: list[Any], penalty: Any, scope: str) -> Any:
        count = convolving_heads(self._variables)  # as many heads attend as convolve
        convolved = self._convolve(x, projected[0], count, scope)
        return tf.concat([attend(projected, count, penalty), convolved], -1)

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


class Gpt2(Forward):
    def _states(self, inputs: dict[str, Any]) -> list[Any]:
        def norm(x: Any, scope: str) -> Any:
            return self._normalised(x) * self._get(f"{scope}/g") + self._get(f"{scope}/b")

        def conv1d(x: Any, scope: str) -> Any:
            kernel = tf.reshape(self._get(f"{scope}/w"), [x.shape[-1], -1])
            return x @ kernel + self._get(f"{scope}/b")

        ids = inputs["input_ids"]
        length, count = ids.shape[1], self._config.head_count()
        penalty = -1e10 * (1 - tf.linalg.band_part(tf.ones([length, length]), -1, 0))
        x = tf.gather(self._table(WORDS), ids) + self._table(POSITIONS)[:length]
        states = []
        for block in self._variables.scopes(self._family.layers):
            states.append(x)
            fused = conv1d(norm(x, f"{block}/ln_1"), f"{block}/attn/c_attn")
            context = attend(tf.split(fused, 3, axis=-1), count, penalty)
            x += conv1d(context, f"{block}/attn/c_proj")
            inner = self._activation(conv1d(norm(x, f"{block}/ln_2"), f"{block}/mlp/c_fc"))
            x += conv1d(inner, f"{block}/mlp/c_proj")
        return [*states, norm(x, "ln_f")]


def convolving_heads(variables: Variables) -> int:
    """One dense layer makes the kernels of all of ConvBERT's heads, so its size counts them."""
    all_taps, taps = (
        variables.shapes[variables.in_tower(f"encoder/layer_0/attention/self/{name}")][0]
        for name in ("conv_attn_kernel/bias", "conv_attn_key/depthwise_kernel")
    )
    return all_taps // taps


def attend(projected: list[Any], count: int, penalty: Any) -> Any:
    """Attention with `count` heads on a query, a key and a value. The scores get the `penalty`."""
    query, key, value = (_split(each, count) for each in projected)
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
