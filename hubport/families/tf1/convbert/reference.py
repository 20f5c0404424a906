"""Where the graph runner finds ConvBERT's parts, and its layers for when no graph runs."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from hubport.families.tf1.electra import reference as electra
from hubport.reference.workers import tf1
from hubport.reference.workers.tf1 import attend, join_heads, split_heads, tf


class ConvBert(tf1.Encoder):
    def _context(self, x: Any, projected: list[Any], penalty: Any, scope: str) -> Any:
        count = _convolving_heads(self._variables)  # as many heads attend as convolve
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
        weights = tf.nn.softmax(split_heads(kernels, count))
        return join_heads(tf.einsum("blhk,blkhd->blhd", weights, split_heads(values, count)))


class ConvBertConfig(electra.ElectraConfig):
    @classmethod
    def of(cls, files: dict[str, Any], width: int, variables: tf1.Variables) -> tf1.Config:
        config = super().of(files, width, variables)
        # transformers counts both kinds of heads, and divides them by the ratio.
        config.implied = {"num_attention_heads": 2 * _convolving_heads(variables), "head_ratio": 2}
        return config


def _convolving_heads(variables: tf1.Variables) -> int:
    """One dense layer makes the kernels of all of ConvBERT's heads, so its size counts them."""
    all_taps, taps = (
        variables.shapes[variables.in_tower(f"encoder/layer_0/attention/self/{name}")][0]
        for name in ("conv_attn_kernel/bias", "conv_attn_key/depthwise_kernel")
    )
    return all_taps // taps


def _windows(x: Any, size: int) -> Any:
    """For each position, the `size` positions around it, as a new third axis."""
    padded = tf.pad(x, [[0, 0], [(size - 1) // 2, size // 2], [0, 0]])
    return tf.stack([padded[:, at : at + x.shape[1]] for at in range(size)], axis=2)


LANDMARKS = replace(electra.LANDMARKS, forward=ConvBert, config=ConvBertConfig, reads_padding=True)

if __name__ == "__main__":
    tf1.serve_graph(LANDMARKS)
