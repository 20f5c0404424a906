"""Tiny TF1 checkpoints of every kind, a folder each: `python -m forge.tf1_research OUT`.

Each is saved as `model.ckpt`. BERT is built by Google's own code.
"""

import shutil
import sys
from contextlib import contextmanager
from pathlib import Path

from forge import tf1_kit as kit
from forge import tf1_models as models
from forge.tf1_kit import modeling, tf
from forge.tf1_models import Tower

PREFIX = "model.ckpt"
BATCH, LENGTH, MASKED = 3, 40, 5
SHAPE = {
    "hidden_size": 32,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "intermediate_size": 48,
    "hidden_act": "gelu",
    "max_position_embeddings": models.POSITIONS,
    "type_vocab_size": 2,
}


def features(batch=BATCH, length=LENGTH):
    rows = dict.fromkeys(("ids", "mask", "types"), (batch, length))
    return kit.queued(**rows, positions=(batch, MASKED), labels=(batch,))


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
    config = modeling.BertConfig.from_dict(settings | ({"hidden_act": kit.erf_gelu} if erf else {}))
    with kit.checkpoint(folder / PREFIX, shards=shards):
        if (loss := build(config)) is not None:
            kit.train(loss)


def make_albert(folder, *, labels=None, groups=1, inner_groups=1):
    config = SHAPE | {"embedding_size": 24, "num_hidden_layers": 2 + groups}
    config |= {"num_hidden_groups": groups, "inner_group_num": inner_groups}
    config["vocab_size"] = kit.write_albert_pieces(folder)
    kit.write_json(folder / "albert_config.json", config)
    with kit.checkpoint(folder / PREFIX):
        given, script = features(), kit.script("run_pretraining")
        states, pooled, table = models.albert(given, config)
        if labels:
            weights = tf.get_variable("output_weights", [labels, config["hidden_size"]])
            logits = tf.matmul(pooled, weights, transpose_b=True)
            loss = tf.reduce_mean(tf.nn.bias_add(logits, tf.get_variable("output_bias", [labels])))
        else:
            with tf.variable_scope("cls/predictions"):
                masked = script.gather_indexes(states, given["positions"])
                loss = tf.reduce_mean(models.word_logits(masked, table, modeling.gelu))
            settings = modeling.BertConfig.from_dict(config)
            loss += script.get_next_sentence_output(settings, pooled, given["labels"])[0]
        kit.train(loss)


def make_electra(folder, discriminator, generator, embedding_width=24):
    sizes = kit.write_wordpieces(folder), embedding_width
    with kit.checkpoint(folder / PREFIX):
        given = features()
        states, table = models.electra_tower("generator", generator, given, *sizes)
        with tf.variable_scope("generator_predictions") as scope:
            masked = kit.script("run_pretraining").gather_indexes(states, given["positions"])
            words = models.word_logits(masked, table, kit.erf_gelu, transform=scope)
        guesses = tf.random.categorical(words, 1, dtype=tf.int32)
        given["ids"] = tf.stop_gradient(tf.maximum(given["ids"], tf.reduce_max(guesses)))
        states, _ = models.electra_tower("electra", discriminator, given, *sizes)
        with tf.variable_scope("discriminator_predictions"):
            hidden = tf.layers.dense(states, discriminator.width, kit.erf_gelu, name="dense")
            replaced = tf.squeeze(tf.layers.dense(hidden, 1, name="dense_1"), -1)
        kit.train(tf.reduce_mean(words) + tf.reduce_mean(replaced))


def make_electra_tasks(folder, tower):
    """Fine-tuned on three tasks at once, each with layers of the same names."""
    sizes = kit.write_wordpieces(folder), 24
    with kit.checkpoint(folder / PREFIX):
        states, _ = models.electra_tower("electra", tower, features(), *sizes)
        with tf.variable_scope("task_specific/mnli"):
            tf.layers.dense(tf.nn.dropout(states[:, 0], rate=0.1), 3, name="dense")
        with tf.variable_scope("task_specific/squad"):
            for name in ("dense", "dense_1"):
                tf.squeeze(tf.layers.dense(states, 1, name=name), -1)
        with tf.variable_scope("task_specific/chunk"):
            tf.layers.dense(states, 5, name="dense")


def make_gpt2(folder):
    hparams = {"n_ctx": models.POSITIONS, "n_embd": 32, "n_head": 4, "n_layer": 2}
    hparams["n_vocab"] = kit.write_byte_pairs(folder)
    kit.write_json(folder / "hparams.json", hparams)
    with kit.checkpoint(folder / PREFIX):
        logits = models.gpt2(tf.placeholder(tf.int32, [1, None]), hparams)
        tf.train.AdamOptimizer().minimize(tf.reduce_mean(logits))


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
    make_albert(out / "albert")
    make_albert(out / "albert-classifier", labels=3, groups=2, inner_groups=2)
    make_electra(out / "electra", Tower(32, 4, 48), Tower(16, 1, 64))
    make_electra_tasks(out / "electra-tasks", Tower(32, 4, 48))
    make_electra(out / "convbert", Tower(32, 4, 48, groups=2), Tower(16, 2, 64, groups=2))
    make_electra(
        out / "convbert-ungrouped", Tower(32, 4, 48, groups=1), Tower(16, 2, 64, groups=1), 32
    )
    make_gpt2(out / "gpt2")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
