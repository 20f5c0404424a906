"""A tiny PEGASUS with the graph of its training: `python -m forge.tf1_pegasus OUT`."""

import io
import math
import sys
from pathlib import Path

import sentencepiece

from forge import tf1_kit as kit
from forge.corpus import SENTENCES
from forge.tf1_kit import tf

WIDTH, INNER, HEADS, PIECES = 32, 48, 4, 120


def pegasus(inputs, targets, rows):
    """Returns the logits."""
    table = tf.get_variable("embeddings/weights", [rows, WIDTH])
    read, written = (tf.gather(table, ids) * WIDTH**0.5 for ids in (inputs, targets))
    padding = tf.cast(tf.equal(inputs, 0), tf.float32)[:, None, None] * -1e30
    future = (1 - tf.matrix_band_part(tf.ones([targets.shape[1]] * 2), -1, 0)) * -1e30
    memory = _stack("encoder", 2, read, padding)
    shifted = tf.pad(written, [[0, 0], [1, 0], [0, 0]])[:, :-1]
    states = _stack("decoder", 1, shifted, future, memory, padding)
    return tf.matmul(tf.reshape(states, [-1, WIDTH]), table, transpose_b=True)


def _stack(scope, depth, states, bias, memory=None, memory_bias=None):
    rates = tf.exp(tf.range(WIDTH / 2) * -math.log(1e4) / (WIDTH / 2 - 1))
    angles = tf.range(float(int(states.shape[1])))[:, None] * rates
    states += tf.concat([tf.sin(angles), tf.cos(angles)], 1)
    for layer in range(depth):
        with tf.variable_scope(f"{scope}/layer_{layer}"):
            states += _attention("self_attention", states, None, bias)
            if memory is not None:
                states += _attention("memory_attention", states, memory, memory_bias)
            inner = tf.nn.dropout(tf.nn.relu(_dense("ffn/dense", _norm("ffn", states), INNER)), 0.9)
            states += _dense("ffn/dense_1", inner, WIDTH)
    return _norm(scope, states)


def _attention(scope, states, memory, bias):
    def heads(name, source):
        projected = _dense(f"{scope}/{name}_proj", source, WIDTH)
        split = tf.reshape(projected, [*source.shape[:2], HEADS, WIDTH // HEADS])
        return tf.transpose(split, [0, 2, 1, 3])

    states = _norm(scope, states)
    memory = states if memory is None else memory
    scores = tf.matmul(heads("q", states), heads("k", memory), transpose_b=True)
    context = tf.nn.softmax(scores * (WIDTH // HEADS) ** -0.5 + bias) @ heads("v", memory)
    joined = tf.reshape(tf.transpose(context, [0, 2, 1, 3]), states.shape)
    return _dense(f"{scope}/output_proj", joined, WIDTH)


def _dense(scope, states, width):
    states = tf.tensordot(states, tf.get_variable(f"{scope}/kernel", [states.shape[-1], width]), 1)
    return states if "_proj" in scope else states + tf.get_variable(f"{scope}/bias", [width])


def _norm(scope, states):
    beta, gamma = (tf.get_variable(f"{scope}/LayerNorm/{n}", [WIDTH]) for n in ("beta", "gamma"))
    mean, variance = tf.nn.moments(states, [2], keep_dims=True)
    return tf.nn.batch_normalization(states, mean, variance, beta, gamma, 1e-12)


def make(folder, reserved, symbols):
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(SENTENCES),
        model_writer=(model := io.BytesIO()),
        vocab_size=PIECES,
        pad_id=0,
        eos_id=1,
        unk_id=2,
        bos_id=-1,
        user_defined_symbols=symbols,
        minloglevel=2,
    )
    with kit.checkpoint(folder / "model.ckpt"):
        features = kit.queued(inputs=[2, 48], targets=[2, 24])
        pegasus(features["inputs"], features["targets"], PIECES + reserved)
        for weight in tf.global_variables():
            tf.get_variable(f"{weight.op.name}/Adafactor", weight.shape[:1])
    (folder / "c4.unigram.model").write_bytes(model.getvalue())


if __name__ == "__main__":
    make(Path(sys.argv[1], "pegasus"), reserved=103, symbols=["<n>"])
    make(Path(sys.argv[1], "unshifted"), reserved=0, symbols=[])
