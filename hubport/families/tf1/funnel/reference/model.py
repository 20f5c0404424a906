"""Funnel's network, written out by its variables' names. Each state keeps its tokens' positions."""

from __future__ import annotations

from typing import Any, Mapping, NamedTuple

import numpy as np

from hubport.reference.workers.kit import TokenBatch
from hubport.reference.workers.tf1 import Variables

TABLE = "input/word_embedding/lookup_table"
CLS_SEGMENT, EPSILON = 2, 1e-8


def gelu(x: Any) -> Any:
    return 0.5 * x * (1 + np.tanh((2 / np.pi) ** 0.5 * (x + 0.044715 * x * x * x)))


_ACTIVATIONS: dict[str, Any] = {"gelu": gelu, "relu": lambda x: np.maximum(x, 0), "tanh": np.tanh}


class Tokens(NamedTuple):
    states: Any
    mask: Any
    segments: Any
    positions: Any


class Forward:
    def __init__(self, variables: Variables, options: Mapping[str, Any], truncates: bool) -> None:
        self._variables, self._options, self._end = variables, options, -1 if truncates else None

    def get(self, name: str) -> Any:
        return self._variables.value(self._variables.in_tower(name))

    def dense(self, scope: str, x: Any) -> Any:
        return x @ self.get(f"{scope}/kernel") + self.get(f"{scope}/bias")

    def states(self, batch: TokenBatch, segments: Any, *, decodes: bool) -> list[tuple[Any, Any]]:
        """The embeddings and what each layer gives, with their masks. A decoder adds its input."""
        embedded = self._norm("input", self.get(TABLE)[batch.ids])
        x = Tokens(embedded, batch.mask, segments, np.arange(batch.ids.shape[1]))
        seen, ends, first = [x], [], 0
        for block, depth in enumerate(str(self._options["block_size"]).split("_")):
            numbers = layers_of(depth, first)
            for place, number in enumerate(numbers):
                queries = self._pooled(x) if block and not place else x
                keys = x if self._options["pool_q_only"] else queries
                seen.append(x := self._layer(f"encoder/layer_{number}", queries, keys))
            ends.append(x)
            first = numbers[-1] + 1
        if decodes and len(ends) > 1:
            seen.append(x := _bridged(ends[0], x.states, 2 ** (len(ends) - 1)))
            for number in layers_of(str(self._options["decoder_size"]), first):
                seen.append(x := self._layer(f"decoder/layer_{number}", x, x))
        return [(each.states, each.mask) for each in seen]

    def _pooled(self, x: Tokens) -> Tokens:
        """Pairs after `<cls>` become one. A pair counts as padding only if both of it are."""

        def pairs(values: Any) -> Any:
            rest = values[:, 1 : self._end]
            whole = np.concatenate([values[:, :1]] * 2 + [rest, rest[:, -1:]], axis=1)
            count = 1 + (rest.shape[1] + 1) // 2
            return whole[:, : 2 * count].reshape(len(values), count, 2, *values.shape[2:])

        pool = np.mean if self._options["pooling_type"] == "mean" else np.max
        segments, positions = (pairs(each)[:, :, 0] for each in (x.segments, x.positions[None]))
        return Tokens(pool(pairs(x.states), 2), pairs(x.mask).max(2), segments, positions[0])

    def _layer(self, scope: str, queries: Tokens, keys: Tokens) -> Tokens:
        attended = self._attention(f"{scope}/rel_attn", queries, keys)
        x = self._norm(f"{scope}/rel_attn", queries.states + attended)
        inner = _ACTIVATIONS[self._options["ff_activation"]](self.dense(f"{scope}/ff/layer_1", x))
        x = self._norm(f"{scope}/ff", x + self.dense(f"{scope}/ff/layer_2", inner))
        return queries._replace(states=x)

    def _attention(self, scope: str, queries: Tokens, keys: Tokens) -> Any:
        """The arrays of the heads are [batch, head, position, size]."""

        def heads(name: str, x: Any) -> Any:
            return np.tensordot(x, self.get(f"{scope}/{name}/kernel"), 1).swapaxes(-2, -3)

        def against(bias: str, others: Any) -> Any:
            return (query + self.get(f"{scope}/{bias}")[:, None]) @ others.swapaxes(-1, -2)

        query = heads("q", queries.states)
        key, value = (heads(n, keys.states) + self.get(f"{scope}/{n}/bias")[:, None] for n in "kv")
        gaps, which = np.unique(queries.positions[:, None] - keys.positions, return_inverse=True)
        by_gap = against("r_r_bias", heads("r", _sinusoids(gaps, queries.states.shape[-1])))
        relative = np.take_along_axis(by_gap, which.reshape(1, 1, query.shape[2], -1), axis=-1)
        by_segment = against("r_s_bias", self.get(f"{scope}/seg_embed").swapaxes(0, 1))
        is_same = (queries.segments[:, :, None] == keys.segments[:, None])[:, None]
        relative += np.where(is_same, by_segment[..., 1:], by_segment[..., :1])
        relative[..., 0, :] = relative[..., 0] = 0  # <cls> has neither a place nor a segment
        scores = (against("r_w_bias", key) + relative) * query.shape[-1] ** -0.5
        scores = np.where(keys.mask[:, None, None], scores, np.float32(-np.inf))
        weights = np.exp(scores - scores.max(axis=-1, keepdims=True))
        context = (weights / weights.sum(axis=-1, keepdims=True) @ value).swapaxes(1, 2)
        return np.tensordot(context, self.get(f"{scope}/o/kernel")) + self.get(f"{scope}/o/bias")

    def _norm(self, scope: str, x: Any) -> Any:
        spread = np.sqrt(x.var(axis=-1, keepdims=True) + EPSILON)
        normed = (x - x.mean(axis=-1, keepdims=True)) / spread
        return normed * self.get(f"{scope}/LayerNorm/gamma") + self.get(f"{scope}/LayerNorm/beta")


def layers_of(depth: str, first: int) -> list[int]:
    """The layers' numbers in the order in which they run."""
    count, _, repeats = depth.partition("x")
    return [first + n // int(repeats or 1) for n in range(int(count) * int(repeats or 1))]


def _sinusoids(gaps: Any, width: int) -> Any:
    shares = np.arange(width // 2, dtype=np.float32) / (width // 2)
    angles = gaps.astype(np.float32)[:, None] * (1 / (1e4 ** shares.astype(float)).astype("f4"))
    return np.concatenate([np.sin(angles), np.cos(angles)], axis=1)


def _bridged(first: Tokens, last: Any, stride: int) -> Tokens:
    """Each state of the last block is added to those that it stands for. Dropped ones get none."""
    states = first.states.copy()
    repeated = np.repeat(last, stride, axis=1)[:, stride - 1 :][:, : states.shape[1]]
    states[:, : repeated.shape[1]] += repeated
    return first._replace(states=states)
