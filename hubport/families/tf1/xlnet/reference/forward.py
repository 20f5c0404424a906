"""XLNet's forward pass in TensorFlow, by its variables' names, with a row for each text."""

from __future__ import annotations

from typing import Any

import numpy as np

from hubport.reference.workers.kit import disclosures
from hubport.reference.workers.tf1 import Config, Variables, tf

WORDS = "word_embedding/lookup_table"
NAME = "hubport's own forward pass"
_MASKED = -1e30


class Forward:
    def __init__(self, variables: Variables, config: Config, head_scope: str | None) -> None:
        disclosures.patch("the forward pass that stands in for the graph is reimplemented")
        self._variables, self._head_scope = variables, head_scope
        self._activation, self._epsilon = config.activation(), config.epsilon()
        self._clamp = disclosures.hint("clamp_len")

    def run(self, inputs: dict[str, Any]) -> dict[str, Any]:
        """With a `target_mapping`, only the logits of the words that it points at."""
        ids, types = inputs["input_ids"], inputs["token_type_ids"]
        is_hidden = (inputs["attention_mask"] == 0)[:, None] | (inputs.get("perm_mask", 0) > 0)
        # The content stream may always see its own token, and the query stream never does.
        hidden_from_content = is_hidden & ~np.eye(ids.shape[1], dtype=bool)
        states = [tf.gather(self._get(WORDS), ids)]
        predicts = "target_mapping" in inputs
        query = tf.zeros_like(states[0]) + (self._get("mask_emb/mask_emb") if predicts else 0)
        for n in range(len(self._variables.scopes(r"layer_\d+"))):
            if predicts:
                query = self._layer(n, query, states[-1], is_hidden, types)
            states.append(self._layer(n, states[-1], states[-1], hidden_from_content, types))
        if predicts:
            return {"logits": self._words(inputs["target_mapping"] @ query.numpy()).numpy()}
        outputs = {f"hidden_states.{n}": state.numpy() for n, state in enumerate(states)}
        if self._head_scope:
            outputs["logits"] = self._classes(states[-1]).numpy()
        return outputs

    def _layer(self, n: int, x: Any, content: Any, is_hidden: Any, types: Any) -> Any:
        x = self._norm(x + self._attention(n, x, content, is_hidden, types), f"layer_{n}/rel_attn")
        inner = self._activation(self._dense(x, self._variables.tower + f"layer_{n}/ff/layer_1"))
        x += self._dense(inner, self._variables.tower + f"layer_{n}/ff/layer_2")
        return self._norm(x, f"layer_{n}/ff")

    def _attention(self, n: int, x: Any, content: Any, is_hidden: Any, types: Any) -> Any:
        """A score is a sum over the key's content, its distance, and whether segments differ."""

        def kernel(name: str) -> Any:
            return self._get(f"layer_{n}/rel_attn/{name}/kernel")

        def query(name: str) -> Any:
            bias = self._get(name)
            return queries + (bias[n] if bias.ndim == 3 else bias)

        queries = tf.einsum("biw,whd->bihd", x, kernel("q"))
        keys, values = (tf.einsum("bjw,whd->bjhd", content, kernel(name)) for name in "kv")
        sinusoids, apart = self._distances(*x.shape[1:])
        distances = tf.einsum("pw,whd->phd", sinusoids, kernel("r"))
        by_distance = tf.einsum("bihd,phd->bhip", query("r_r_bias"), distances).numpy()
        by_segment = tf.einsum("bihd,shd->sbhi", query("r_s_bias"), self._get("seg_embed")[n])
        same, other = by_segment[..., None]
        scores = tf.einsum("bihd,bjhd->bhij", query("r_w_bias"), keys)
        scores += np.take_along_axis(by_distance, apart[None, None], axis=-1)
        scores += tf.where(types[:, None, :, None] == types[:, None, None, :], same, other)
        scores = tf.where(is_hidden[:, None], _MASKED, scores / queries.shape[-1] ** 0.5)
        context = tf.einsum("bhij,bjhd->bihd", tf.nn.softmax(scores), values)
        return tf.einsum("bihd,whd->biw", context, kernel("o"))

    def _distances(self, length: int, width: int) -> tuple[Any, Any]:
        """A row of sinusoids for each distance, and for each query and key which row is theirs."""
        reach = self._clamp if 0 < self._clamp < length else length - 1
        frequencies = 1 / 10000 ** (tf.range(0, width, 2.0) / width)
        angles = tf.range(-reach, reach + 1.0)[:, None] * frequencies
        apart = np.subtract.outer(np.arange(length), np.arange(length)).clip(-reach, reach)
        return tf.concat([tf.sin(angles), tf.cos(angles)], axis=-1), apart + reach

    def _words(self, x: Any) -> Any:
        variables = self._variables
        table = beside(variables, "lm_loss/weight") or variables.in_tower(WORDS)
        bias = variables.value(variables.anywhere("lm_loss/bias"))
        return tf.matmul(x, variables.value(table), transpose_b=True) + bias

    def _classes(self, x: Any) -> Any:
        summaries = {"last": x[:, -1], "first": x[:, 0], "mean": tf.reduce_mean(x, axis=1)}
        summary = summaries[disclosures.hint("summary_type")]
        if kernel := beside(self._variables, "sequnece_summary/summary/kernel"):
            summary = tf.tanh(self._dense(summary, kernel.rpartition("/")[0]))
        kernel = self._variables.anywhere(f"{self._head_scope}/logit/kernel")
        return self._dense(summary, kernel.rpartition("/")[0])

    def _dense(self, x: Any, scope: str) -> Any:
        kernel, bias = (self._variables.value(f"{scope}/{name}") for name in ("kernel", "bias"))
        return tf.matmul(x, kernel) + bias

    def _norm(self, x: Any, scope: str) -> Any:
        gain, bias = (self._get(f"{scope}/LayerNorm/{name}") for name in ("gamma", "beta"))
        mean, variance = tf.nn.moments(x, [-1], keepdims=True)
        return (x - mean) * tf.math.rsqrt(variance + self._epsilon) * gain + bias

    def _get(self, name: str) -> Any:
        return self._variables.value(self._variables.in_tower(name))


def beside(variables: Variables, name: str) -> str | None:
    """A head's variable, if the checkpoint has it in the scope around the transformer."""
    full = variables.tower[: variables.tower.rfind("/", 0, -1) + 1] + name
    return full if full in variables.shapes else None
