"""Tiny ConvBERTs, a folder each: `python -m forge.tf1_convbert OUT`."""

import sys
from dataclasses import dataclass
from pathlib import Path

from forge.tf1_electra import Tower, make_electra
from forge.tf1_kit import tf
from forge.tf1_layers import attend

KERNEL_SIZE = 9


@dataclass
class ConvTower(Tower):
    groups: int = 1
    """Of the feed-forward layers."""

    def attend(self, states, mask):
        return _mixed_attention(states, mask, self.heads // 2, self.width // self.heads)

    def dense(self, states, width):
        return _grouped_dense(states, width, self.groups)


def _mixed_attention(states, mask, heads, size):
    """Half of ConvBERT's heads attend, and half convolve with kernels made for each position."""
    batch, length, _ = states.shape.as_list()
    context = attend(states, mask, heads, size)
    query = tf.layers.dense(states, heads * size, name="query", reuse=True)
    spans = tf.layers.separable_conv1d(
        states, heads * size, KERNEL_SIZE, padding="same", name="conv_attn_key"
    )
    kernels = tf.layers.dense(spans * query, heads * KERNEL_SIZE, name="conv_attn_kernel")
    kernels = tf.nn.softmax(tf.reshape(kernels, [-1, KERNEL_SIZE, 1]), axis=1)
    values = tf.layers.dense(states, heads * size, name="conv_attn_point")
    values = tf.pad(values, [[0, 0], [KERNEL_SIZE // 2] * 2, [0, 0]])
    windows = tf.stack([values[:, at : at + length] for at in range(KERNEL_SIZE)], -1)
    convolved = tf.matmul(tf.reshape(windows, [-1, size, KERNEL_SIZE]), kernels)
    return tf.concat([context, tf.reshape(convolved, [batch, length, heads * size])], -1)


def _grouped_dense(states, width, groups):
    if groups == 1:
        return tf.layers.dense(states, width, name="dense")
    *leading, source = states.shape.as_list()
    with tf.variable_scope("g_dense"):
        kernel = tf.get_variable("kernel", [groups, source // groups, width // groups])
        parts = tf.transpose(tf.reshape(states, [-1, groups, source // groups]), [1, 0, 2])
        joined = tf.reshape(tf.transpose(tf.matmul(parts, kernel), [1, 0, 2]), [*leading, width])
        return tf.nn.bias_add(joined, tf.get_variable("bias", [width]))


def main(out):
    towers = ConvTower(32, 4, 48, groups=2), ConvTower(16, 2, 64, groups=2)
    make_electra(out / "convbert", *towers)
    make_electra(out / "convbert-ungrouped", ConvTower(32, 4, 48), ConvTower(16, 2, 64), 32)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
