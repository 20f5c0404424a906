"""Tiny BERTs of every kind, built by Google's own code: `python -m forge.tf1_bert OUT`."""

import shutil
import sys
from contextlib import contextmanager
from pathlib import Path

from forge import tf1_kit as kit
from forge.tf1_kit import erf_gelu, modeling, tf
from forge.tf1_layers import (
    BATCH,
    LENGTH,
    PREFIX,
    SHAPE,
    features,
)


def open_features():
    return {name: tf.placeholder(tf.int32, [None, None]) for name in ("ids", "mask", "types")}


def encoder(config, given, *, training=True, one_hot=False):
    return modeling.BertModel(
        config, training, given["ids"], given["mask"], given["types"], one_hot
    )


def pretraining(config, *, one_hot=False, **shape):
    given, script = features(**shape), kit.script("run_pretraining")
    model, positions = encoder(config, given, one_hot=one_hot), given["positions"]
    states, table = model.get_sequence_output(), model.get_embedding_table()
    weights = tf.ones(positions.shape)
    words = script.get_masked_lm_output(config, states, table, positions, positions, weights)
    order = script.get_next_sentence_output(config, model.get_pooled_output(), given["labels"])
    return words[0] + order[0]


def classifier(config):
    given = features()
    inputs = given["ids"], given["mask"], given["types"], given["labels"]
    return kit.script("run_classifier").create_model(config, True, *inputs, 3, False)[0]


def squad(config):
    given = features()
    inputs = given["ids"], given["mask"], given["types"]
    return tf.reduce_mean(kit.script("run_squad").create_model(config, True, *inputs, False))


def token_classifier(config):
    """run_classifier's variable names, applied to every position."""
    states = tf.nn.dropout(encoder(config, features()).get_sequence_output(), rate=0.1)
    weights = tf.get_variable("output_weights", [5, config.hidden_size])
    logits = tf.matmul(tf.reshape(states, [-1, config.hidden_size]), weights, transpose_b=True)
    logits = tf.nn.bias_add(logits, tf.get_variable("output_bias", [5]))
    return tf.reduce_mean(tf.nn.log_softmax(tf.reshape(logits, [BATCH, LENGTH, 5])))


def bare(config):
    encoder(config, open_features(), training=False)


def scoped(config):
    """Someone's own classifier, with everything under their own scope."""
    with tf.variable_scope("my"):
        pooled = encoder(config, open_features()).get_pooled_output()
        return tf.reduce_mean(tf.nn.log_softmax(tf.layers.dense(pooled, 3, name="classifier")))


def unused_head(config):
    """A classifier's variables, beside a graph that stops at the encoder."""
    bare(config)
    tf.get_variable("output_weights", [3, config.hidden_size])
    tf.get_variable("output_bias", [3])


def switchable_dropout(config):
    """Dropout before the head, behind an `is_training` placeholder."""
    pooled = encoder(config, open_features()).get_pooled_output()
    dropped = tf.layers.dropout(pooled, training=tf.placeholder(tf.bool, []))
    tf.layers.dense(dropped, 3, name="classifier")


def mean_pooled(config):
    """The variables of an ordinary classifier, but another model."""
    states = encoder(config, open_features()).get_sequence_output()
    tf.layers.dense(tf.reduce_mean(states, 1), 3, name="classifier")


def printing(config):
    """A graph that does more than compute."""
    config.hidden_act = lambda x: modeling.gelu(tf.Print(x, [], "the graph has run"))
    bare(config)


def in_a_loop(config):
    """What TPUEstimator makes: resource variables, one-hot lookups, and the step inside a loop."""
    with tf.variable_scope(tf.get_variable_scope(), use_resource=True):
        tf.while_loop(
            lambda loss: loss > 0, lambda _: pretraining(config, one_hot=True), [tf.constant(1.0)]
        )


def partitioned(config):
    """`embedding_lookup` then finds an id's row by its remainder, not in the stored order."""
    with tf.variable_scope(tf.get_variable_scope(), partitioner=tf.fixed_size_partitioner(2)):
        bare(config)


def make_bert(folder, build=pretraining, *, erf=False, cased=False, shards=1):
    settings = SHAPE | {"vocab_size": kit.write_wordpieces(folder, cased=cased)}
    kit.write_json(folder / "bert_config.json", settings)
    config = modeling.BertConfig.from_dict(settings | ({"hidden_act": erf_gelu} if erf else {}))
    with kit.checkpoint(folder / PREFIX, shards=shards):
        if (loss := build(config)) is not None:
            kit.train(loss)


@contextmanager
def copied(source, folder):
    """The other files of `source`, for a checkpoint that the block saves anew."""
    shutil.copytree(source, folder, ignore=shutil.ignore_patterns(f"{PREFIX}*", "checkpoint"))
    yield source / PREFIX, folder / PREFIX


def keras_norms(name):
    return name.replace("LayerNorm", "layer_normalization")


def main(out):
    make_bert(out / "bert")
    make_bert(out / "bert-erf", erf=True, cased=True)
    make_bert(out / "bert-classifier", classifier)
    make_bert(out / "bert-squad", squad)
    make_bert(out / "bert-token-classifier", token_classifier)
    make_bert(out / "bert-bare", bare)
    make_bert(out / "bert-scoped", scoped)
    make_bert(out / "bert-unused-head", unused_head)
    make_bert(out / "bert-switchable-dropout", switchable_dropout)
    make_bert(out / "bert-mean-pooled", mean_pooled)
    make_bert(out / "bert-printing", printing)
    make_bert(out / "bert-sharded", bare, shards=2)
    make_bert(out / "bert-loop", in_a_loop)
    make_bert(out / "bert-partitioned", partitioned)
    with copied(out / "bert", out / "bert-renamed") as prefixes:
        kit.resave(*prefixes, rename=keras_norms)
    with copied(out / "bert", out / "bert-unscoped") as prefixes:
        kit.resave(*prefixes, rename=lambda name: name.removeprefix("bert/"))
    with copied(out / "bert", out / "bert-half") as prefixes:
        kit.resave(*prefixes, dtype="float16")
    shutil.copytree(out / "bert", out / "bert-no-meta", ignore=shutil.ignore_patterns("*.meta"))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
