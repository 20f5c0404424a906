"""A tiny GPT-2, under OpenAI's variable names: `python -m forge.tf1_gpt2 OUT`."""

import sys
from pathlib import Path

from forge import tf1_kit as kit
from forge.tf1_kit import modeling, tf
from forge.tf1_layers import POSITIONS, PREFIX


def gpt2(ids, hparams):
    """Returns the logits. Batch size and length are left open."""
    width, length = hparams["n_embd"], tf.shape(ids)[1]
    with tf.variable_scope("model"):
        places = tf.get_variable("wpe", [hparams["n_ctx"], width])
        words = tf.get_variable("wte", [hparams["n_vocab"], width])
        states = tf.gather(words, ids) + tf.gather(places, tf.range(length))
        for layer in range(hparams["n_layer"]):
            with tf.variable_scope(f"h{layer}"):
                states += _causal_attention(_gpt2_norm(states, "ln_1"), hparams["n_head"])
                inner = _conv1d(_gpt2_norm(states, "ln_2"), "mlp/c_fc", 4 * width)
                states += _conv1d(modeling.gelu(inner), "mlp/c_proj", width)
        flat = tf.reshape(_gpt2_norm(states, "ln_f"), [-1, width])
        logits = tf.matmul(flat, words, transpose_b=True)
        return tf.reshape(logits, [-1, length, hparams["n_vocab"]])


def _causal_attention(states, heads):
    batch, length, width = modeling.get_shape_list(states)
    with tf.variable_scope("attn"):
        query, key, value = (
            tf.transpose(tf.reshape(part, [batch, length, heads, width // heads]), [0, 2, 1, 3])
            for part in tf.split(_conv1d(states, "c_attn", 3 * width), 3, axis=2)
        )
        scores = tf.matmul(query, key, transpose_b=True) * tf.rsqrt(float(width // heads))
        past = tf.matrix_band_part(tf.ones([length, length]), -1, 0)
        context = tf.matmul(tf.nn.softmax(scores * past - 1e10 * (1 - past)), value)
        context = tf.reshape(tf.transpose(context, [0, 2, 1, 3]), [batch, length, width])
        return _conv1d(context, "c_proj", width)


def _conv1d(states, scope, width):
    *leading, source = modeling.get_shape_list(states)
    with tf.variable_scope(scope):
        kernel = tf.reshape(tf.get_variable("w", [1, source, width]), [source, width])
        flat = tf.matmul(tf.reshape(states, [-1, source]), kernel) + tf.get_variable("b", [width])
        return tf.reshape(flat, [*leading, width])


def _gpt2_norm(states, scope):
    with tf.variable_scope(scope):
        gain, bias = (tf.get_variable(name, states.shape[-1:]) for name in "gb")
        centred = states - tf.reduce_mean(states, -1, keepdims=True)
        variance = tf.reduce_mean(tf.square(centred), -1, keepdims=True)
        return centred * tf.rsqrt(variance + 1e-5) * gain + bias


def make_gpt2(folder):
    hparams = {"n_ctx": POSITIONS, "n_embd": 32, "n_head": 4, "n_layer": 2}
    hparams["n_vocab"] = kit.write_byte_pairs(folder)
    kit.write_json(folder / "hparams.json", hparams)
    with kit.checkpoint(folder / PREFIX):
        logits = gpt2(tf.placeholder(tf.int32, [1, None]), hparams)
        tf.train.AdamOptimizer().minimize(tf.reduce_mean(logits))


if __name__ == "__main__":
    make_gpt2(Path(sys.argv[1], "gpt2"))
