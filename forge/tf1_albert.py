"""Tiny ALBERTs, a folder each: `python -m forge.tf1_albert OUT`."""

import sys
from pathlib import Path

from forge import tf1_kit as kit
from forge.tf1_kit import modeling, tf
from forge.tf1_layers import DROPOUT, PREFIX, SHAPE, attend, embed, features, word_logits


def albert(features, config):
    """Returns the last states, the pooled output and the embedding table."""
    width, heads = config["hidden_size"], config["num_attention_heads"]
    with tf.variable_scope("bert"):
        states, table = embed(
            features["ids"], features["types"], config["vocab_size"], config["embedding_size"]
        )
        states = tf.layers.dense(states, width, name="encoder/embedding_hidden_mapping_in")
        for layer in range(config["num_hidden_layers"]):
            group = layer * config["num_hidden_groups"] // config["num_hidden_layers"]
            for inner in range(config["inner_group_num"]):
                scope = f"encoder/transformer/group_{group}/inner_group_{inner}"
                with tf.variable_scope(scope, reuse=tf.AUTO_REUSE):
                    states = _albert_layer(states, features["mask"], heads, config)
        return states, tf.layers.dense(states[:, 0], width, tf.tanh, name="pooler/dense"), table


def _albert_layer(states, mask, heads, config):
    width = config["hidden_size"]
    with tf.variable_scope("attention_1/self"):
        context = attend(states, mask, heads, width // heads)
    update = tf.layers.dense(context, width, name="attention_1/output/dense")
    states = modeling.layer_norm(states + modeling.dropout(update, DROPOUT), "LayerNorm")
    with tf.variable_scope("ffn_1/intermediate"):
        inner = tf.layers.dense(states, config["intermediate_size"], modeling.gelu, name="dense")
        update = tf.layers.dense(inner, width, name="output/dense")
    return modeling.layer_norm(states + modeling.dropout(update, DROPOUT), "LayerNorm_1")


def make_albert(folder, *, labels=None, groups=1, inner_groups=1):
    config = SHAPE | {"embedding_size": 24, "num_hidden_layers": 2 + groups}
    config |= {"num_hidden_groups": groups, "inner_group_num": inner_groups}
    config["vocab_size"] = kit.write_albert_pieces(folder)
    kit.write_json(folder / "albert_config.json", config)
    with kit.checkpoint(folder / PREFIX):
        given, script = features(), kit.script("run_pretraining")
        states, pooled, table = albert(given, config)
        if labels:
            weights = tf.get_variable("output_weights", [labels, config["hidden_size"]])
            logits = tf.matmul(pooled, weights, transpose_b=True)
            loss = tf.reduce_mean(tf.nn.bias_add(logits, tf.get_variable("output_bias", [labels])))
        else:
            with tf.variable_scope("cls/predictions"):
                masked = script.gather_indexes(states, given["positions"])
                loss = tf.reduce_mean(word_logits(masked, table, modeling.gelu))
            settings = modeling.BertConfig.from_dict(config)
            loss += script.get_next_sentence_output(settings, pooled, given["labels"])[0]
        kit.train(loss)


def main(out):
    make_albert(out / "albert")
    make_albert(out / "albert-classifier", labels=3, groups=2, inner_groups=2)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
