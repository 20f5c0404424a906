"""A lab's BERT with one dense layer for query, key and value: `python -m forge.tf1_fused OUT`."""

import sys
from pathlib import Path
from unittest import mock

from forge.tf1_bert import make_bert, pretraining
from forge.tf1_kit import modeling, tf


def fused(config):
    dense, parts = modeling.dense_layer_3d, []

    def dense_or_part(inputs, heads, size, initializer, activation, name):
        if name == "query":
            whole = dense(inputs, 3 * heads, size, initializer, activation, "qkv")
            parts.extend(tf.split(whole, 3, axis=2))
        return parts.pop(0)

    with mock.patch.object(modeling, "dense_layer_3d", dense_or_part):
        return pretraining(config)


if __name__ == "__main__":
    make_bert(Path(sys.argv[1]) / "fused", fused)
