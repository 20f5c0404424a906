"""Where the graph runner finds ConvBERT's parts, and its layers for when no graph runs."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from hubport.families.tf1.electra import reference as electra
from hubport.reference.workers.tf1.forward import (
    Encoder,
    attend,
    convolving_heads,
    join_heads,
    split_heads,
)
from hubport.reference.workers.tf1.original import serve_graph
from hubport.reference.workers.tf1.variables import tf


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
        weights = tf.nn.softmax(split_heads(kernels, count))
        return join_heads(tf.einsum("blhk,blkhd->blhd", weights, split_heads(values, count)))


def _windows(x: Any, size: int) -> Any:
    """For each position, the `size` positions around it, as a new third axis."""
    padded = tf.pad(x, [[0, 0], [(size - 1) // 2, size // 2], [0, 0]])
    return tf.stack([padded[:, at : at + x.shape[1]] for at in range(size)], axis=2)


LANDMARKS = replace(electra.LANDMARKS, forward=ConvBert, has_convolutions=True)

if __name__ == "__main__":
    serve_graph(LANDMARKS)
