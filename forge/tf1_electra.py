"""Tiny ELECTRAs, a folder each: `python -m forge.tf1_electra OUT`."""

import sys
from dataclasses import dataclass
from pathlib import Path

from forge import tf1_kit as kit
from forge.tf1_kit import erf_gelu, tf
from forge.tf1_layers import PREFIX, add_and_norm, attend, embed, features, word_logits


@dataclass
class Tower:
    width: int
    heads: int
    inner: int
    layers: int = 2

    def attend(self, states, mask):
        return attend(states, mask, self.heads, self.width // self.heads)

    def dense(self, states, width):
        return tf.layers.dense(states, width, name="dense")


def electra_tower(scope, tower, features, vocabulary, embedding_width):
    with tf.variable_scope("electra"):  # the generator borrows the discriminator's embeddings
        states, table = embed(features["ids"], features["types"], vocabulary, embedding_width)
    with tf.variable_scope(scope):
        if embedding_width != tower.width:
            states = tf.layers.dense(states, tower.width, name="embeddings_project")
        for layer in range(tower.layers):
            with tf.variable_scope(f"encoder/layer_{layer}"):
                states = electra_layer(states, features["mask"], tower)
    return states, table


def electra_layer(states, mask, tower):
    with tf.variable_scope("attention/self"):
        context = tower.attend(states, mask)
    with tf.variable_scope("attention/output"):
        states = add_and_norm(states, tf.layers.dense(context, tower.width, name="dense"))
    with tf.variable_scope("intermediate"):
        inner = erf_gelu(tower.dense(states, tower.inner))
    with tf.variable_scope("output"):
        return add_and_norm(states, tower.dense(inner, tower.width))


def make_electra(folder, discriminator, generator, embedding_width=24):
    sizes = kit.write_wordpieces(folder), embedding_width
    with kit.checkpoint(folder / PREFIX):
        given = features()
        states, table = electra_tower("generator", generator, given, *sizes)
        with tf.variable_scope("generator_predictions") as scope:
            masked = kit.script("run_pretraining").gather_indexes(states, given["positions"])
            words = word_logits(masked, table, erf_gelu, transform=scope)
        guesses = tf.random.categorical(words, 1, dtype=tf.int32)
        given["ids"] = tf.stop_gradient(tf.maximum(given["ids"], tf.reduce_max(guesses)))
        states, _ = electra_tower("electra", discriminator, given, *sizes)
        with tf.variable_scope("discriminator_predictions"):
            hidden = tf.layers.dense(states, discriminator.width, erf_gelu, name="dense")
            replaced = tf.squeeze(tf.layers.dense(hidden, 1, name="dense_1"), -1)
        kit.train(tf.reduce_mean(words) + tf.reduce_mean(replaced))


def make_electra_tasks(folder, tower):
    """Fine-tuned on three tasks at once, each with layers of the same names."""
    sizes = kit.write_wordpieces(folder), 24
    with kit.checkpoint(folder / PREFIX):
        states, _ = electra_tower("electra", tower, features(), *sizes)
        with tf.variable_scope("task_specific/mnli"):
            tf.layers.dense(tf.nn.dropout(states[:, 0], rate=0.1), 3, name="dense")
        with tf.variable_scope("task_specific/squad"):
            for name in ("dense", "dense_1"):
                tf.squeeze(tf.layers.dense(states, 1, name=name), -1)
        with tf.variable_scope("task_specific/chunk"):
            tf.layers.dense(states, 5, name="dense")


def main(out):
    make_electra(out / "electra", Tower(32, 4, 48), Tower(16, 1, 64))
    make_electra_tasks(out / "electra-tasks", Tower(32, 4, 48))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
