"""Tiny BigBirds, a folder each: `python -m forge.tf1_bigbird OUT`.

The authors' code is on no package index, so this has its variables, flags and attention pattern.
"""

import io
import sys
from pathlib import Path

import numpy as np
import sentencepiece
from sentencepiece.sentencepiece_model_pb2 import ModelProto

from forge import tf1_kit as kit
from forge.corpus import SENTENCES
from forge.tf1_kit import modeling, tf
from forge.tf1_layers import BATCH, PREFIX, SHAPE, add_and_norm

WIDTH, HEADS, WORDS = SHAPE["hidden_size"], SHAPE["num_attention_heads"], 220
FLAGS = SHAPE | {
    "attention_type": "block_sparse",
    "block_size": 8,
    "max_encoder_length": 64,
    "num_rand_blocks": 2,
    "rescale_embedding": False,
    "substitute_newline": " ",
    "use_bias": True,
}


def write_pieces(folder):
    reserved = [f"<unused_{n}>" for n in range(2, 100)]
    reserved[63:66] = "[CLS]", "[SEP]", "[MASK]"
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(SENTENCES),
        model_writer=(model := io.BytesIO()),
        vocab_size=WORDS,
        pad_id=0,
        eos_id=1,
        unk_id=100,
        bos_id=-1,
        user_defined_symbols=reserved,
        normalization_rule_name="identity",
        minloglevel=2,
    )
    (folder / "gpt2.model").write_bytes(model.getvalue())


def strip_pieces(path):
    """The authors' own model was made by hand: it has no normalizer, and every score is zero."""
    model = ModelProto.FromString(path.read_bytes())
    model.ClearField("normalizer_spec")
    for piece in model.pieces:
        piece.ClearField("score")
    path.write_bytes(model.SerializeToString())


def _project(states, name, use_bias):
    with tf.variable_scope(name):
        kernel = tf.reshape(tf.get_variable("kernel", [WIDTH] * 2), [WIDTH, HEADS, WIDTH // HEADS])
        heads = tf.einsum("blw,whd->bhld", states, kernel)
        if use_bias:
            heads += tf.reshape(tf.get_variable("bias", [WIDTH]), [1, HEADS, 1, WIDTH // HEADS])
        return heads


def _sparse_scores(query, key, flags):
    """A block sees its neighbours, the two outer blocks, which see all, and a few at random."""
    length, size = flags["max_encoder_length"], flags["block_size"]
    count = length // size
    blocks = np.arange(count)
    is_outer = (blocks == 0) | (blocks == count - 1)
    fixed = (abs(blocks[:, None] - blocks) < 2) | is_outer | is_outer[:, None]
    shape = (HEADS, count - 2, flags["num_rand_blocks"])
    chosen = tf.constant(np.random.default_rng(0).integers(count, size=shape), tf.int32)
    random = tf.pad(tf.reduce_max(tf.one_hot(chosen, count), 2), [[0, 0], [1, 1], [0, 0]])
    unseen = tf.cast(tf.equal(random + fixed.astype("float32"), 0), tf.float32)
    blocked = tf.reshape(query, [-1, HEADS, count, size, WIDTH // HEADS])
    scores = tf.einsum("bhnqd,bhkd->bhnqk", blocked, key)
    scores -= 1e5 * tf.gather(unseen, np.arange(length) // size, axis=2)[:, :, None]
    return tf.reshape(scores, [-1, HEADS, length, length])


def _layer(states, mask, flags):
    use_bias = flags["use_bias"]
    with tf.variable_scope("attention/self"):
        query, key, value = (_project(states, n, use_bias) for n in ("query", "key", "value"))
    is_sparse = flags["max_encoder_length"] > 512
    scores = _sparse_scores(query, key, flags) if is_sparse else tf.matmul(query, key, False, True)
    weights = tf.nn.softmax(scores * (WIDTH // HEADS) ** -0.5 + (1.0 - mask) * -10000.0)
    context = tf.reshape(tf.einsum("bhqk,bhkd->bqhd", weights, value), states.shape)
    with tf.variable_scope("attention/output"):
        update = tf.layers.dense(context, WIDTH, use_bias=use_bias, name="dense")
        states = add_and_norm(states, update)
    inner = tf.layers.dense(states, 48, modeling.gelu, name="intermediate/dense")
    with tf.variable_scope("output"):
        return add_and_norm(states, tf.layers.dense(inner, WIDTH, name="dense"))


def _encode(flags):
    """The states, the pooled state and the word table. The mask comes from the ids."""
    length = flags["max_encoder_length"]
    given = kit.queued(ids=(BATCH, length), types=(BATCH, length))
    with tf.variable_scope("bert/embeddings"):
        table = tf.get_variable("word_embeddings", [WORDS, WIDTH])
        states = tf.gather(table, given["ids"]) * (WIDTH**0.5 if flags["rescale_embedding"] else 1)
        states += tf.gather(tf.get_variable("token_type_embeddings", [2, WIDTH]), given["types"])
        states += tf.get_variable("position_embeddings", [length, WIDTH])
    mask = tf.cast(tf.sign(given["ids"]), tf.float32)
    with tf.variable_scope("bert/encoder"):
        states = modeling.layer_norm(states)
        for n in range(flags["num_hidden_layers"]):
            with tf.variable_scope(f"layer_{n}"):
                states = _layer(states, tf.reshape(mask, [BATCH, 1, 1, length]), flags)
    return states, tf.layers.dense(states[:, 0], WIDTH, tf.tanh, name="bert/pooler/dense"), table


def pretrain(folder, dense="transform", norm="transform", **changes):
    flags = FLAGS | changes
    with kit.checkpoint(folder / PREFIX):
        states, pooled, table = _encode(flags)
        states = modeling.layer_norm(
            tf.layers.dense(states, WIDTH, modeling.gelu, name=dense), norm
        )
        bias = tf.get_variable("cls/predictions/output_bias", [WORDS])
        tf.nn.bias_add(tf.matmul(states, table, transpose_b=True), bias)
        with tf.variable_scope("cls/seq_relationship"):
            logits = tf.matmul(pooled, tf.get_variable("output_weights", [2, WIDTH]), False, True)
            tf.nn.bias_add(logits, tf.get_variable("output_bias", [2]))
    kit.write_json(folder / "pretrain.config", flags)
    write_pieces(folder)


def classify(folder, **changes):
    flags = FLAGS | {"substitute_newline": None} | changes
    with kit.checkpoint(folder / PREFIX):
        tf.nn.log_softmax(tf.layers.dense(_encode(flags)[1], 3, name="bert/classifier"))
    kit.write_json(folder / "classifier.config", flags)
    write_pieces(folder)


def main(out):
    unusual = {"use_bias": False, "rescale_embedding": True}
    pretrain(out / "bigbird", **unusual)
    names = (f"cls/predictions/transform/{name}" for name in ("dense", "LayerNorm"))
    pretrain(out / "bigbird-sparse", *names, max_encoder_length=520, max_position_embeddings=520)
    strip_pieces(out / "bigbird-sparse/gpt2.model")
    classify(out / "bigbird-classifier", **unusual)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
