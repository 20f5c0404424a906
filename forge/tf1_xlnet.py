"""Tiny XLNets, under their authors' variable names: `python -m forge.tf1_xlnet OUT`.

The authors' code needs `tf.contrib`, so these graphs are built here, with positions before texts.
"""

import io
import string
import sys
from pathlib import Path

import sentencepiece
from sentencepiece.sentencepiece_model_pb2 import ModelProto

from forge import tf1_kit as kit
from forge.corpus import SENTENCES
from forge.tf1_kit import modeling, tf
from forge.tf1_layers import PREFIX

SHAPE = {"d_model": 16, "n_head": 2, "d_head": 8, "d_inner": 24, "n_layer": 2}
WIDTH, HEADS = SHAPE["d_model"], [SHAPE["n_head"], SHAPE["d_head"]]
ROWS, LENGTH = 4, 48
NUMBERS = {"▁2000,": -7, "▁2000": -8, "▁1,": -6, "▁1": -6, "3,": -5}
NUMBERS |= {"23": -6, "▁20": -6, ",000": -7}


def write_pieces(folder, *, cased):
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=(line if cased else line.lower() for line in SENTENCES),
        model_writer=(trained := io.BytesIO()),
        vocab_size=140,
        control_symbols=["<cls>", "<sep>", "<pad>", "<mask>", "<eod>"],
        user_defined_symbols=["<eop>", *'.()"-–£€'],
        minloglevel=2,
    )
    model = ModelProto.FromString(trained.getvalue())
    known = {each.piece for each in model.pieces}
    for piece, score in {**dict.fromkeys(string.digits + ",", -6.5), **NUMBERS}.items():
        if piece not in known:  # scores that are all different leave no ties
            model.pieces.add(piece=piece, score=score - len(model.pieces) / 1000)
    folder.mkdir(parents=True)
    (folder / "spiece.model").write_bytes(model.SerializeToString())
    return len(model.pieces)


def dense(states, width, name, activation=tf.identity):
    with tf.variable_scope(name):
        kernel = tf.get_variable("kernel", [states.shape[-1], width])
        return activation(tf.tensordot(states, kernel, 1) + tf.get_variable("bias", [width]))


def norm(states):
    with tf.variable_scope("LayerNorm"):
        bias, gain = (tf.get_variable(name, [WIDTH]) for name in ("beta", "gamma"))
        mean, variance = tf.nn.moments(states, [-1], keep_dims=True)
        return tf.nn.batch_normalization(states, mean, variance, bias, gain, 1e-12)


def attention(states, sinusoids, segments, hidden, biases):
    q, k, v, r, o = (tf.get_variable(f"{name}/kernel", [WIDTH, *HEADS]) for name in "qkvro")
    query, key, value = (tf.einsum("ibw,whd->ibhd", states, each) for each in (q, k, v))
    content, distance, segment, table = biases
    scores = tf.einsum("ibhd,jbhd->ijbh", query + content, key)
    scores += tf.einsum("ibhd,ijhd->ijbh", query + distance, tf.tensordot(sinusoids, r, 1))
    scores += tf.einsum("ibhd,ijbhd->ijbh", query + segment, tf.gather(table, segments))
    weights = tf.nn.softmax(scores / HEADS[1] ** 0.5 - 1e30 * hidden, 1)
    update = tf.einsum("ibhd,whd->ibw", tf.einsum("ijbh,jbhd->ibhd", weights, value), o)
    return norm(tf.nn.dropout(update, rate=0.1) + states)


def transformer(settings, clamp_len, use_tpu):
    features = kit.queued(**dict.fromkeys(("ids", "types", "padding"), (ROWS, LENGTH)))
    ids, types, padding = (tf.transpose(features[name]) for name in ("ids", "types", "padding"))
    padding = tf.concat([tf.zeros([1, 0, ROWS]), tf.cast(padding, tf.float32)[None]], 1)
    hidden = tf.cast(padding[..., None] > 0, tf.float32) * (1 - tf.eye(LENGTH))[..., None, None]
    segments = tf.cast(~tf.equal(types[:, None], types[None]), tf.int32)
    apart = tf.range(float(LENGTH))[:, None] - tf.range(float(LENGTH))
    if clamp_len:
        apart = tf.clip_by_value(apart, -clamp_len, clamp_len)
    angles = apart[..., None] / 10000 ** (tf.range(0, WIDTH, 2.0) / WIDTH)
    sinusoids = tf.concat([tf.sin(angles), tf.cos(angles)], -1)

    words, layers = settings["n_token"], settings["n_layer"]
    table = tf.get_variable("word_embedding/lookup_table", [words, WIDTH])
    states = tf.tensordot(tf.one_hot(ids, words), table, 1) if use_tpu else tf.gather(table, ids)
    stack = [layers] if settings["untie_r"] else []
    biases = [tf.get_variable(f"r_{name}_bias", [*stack, *HEADS]) for name in "wrs"]
    seg_embed = tf.get_variable("seg_embed", [layers, 2, *HEADS])
    activation = {"gelu": modeling.gelu, "relu": tf.nn.relu}[settings["ff_activation"]]
    for n in range(layers):
        own = [*(bias[n] if stack else bias for bias in biases), seg_embed[n]]
        with tf.variable_scope(f"layer_{n}/rel_attn"):
            states = attention(states, sinusoids, segments, hidden, own)
        with tf.variable_scope(f"layer_{n}/ff"):
            inner = dense(states, settings["d_inner"], "layer_1", activation)
            states = norm(dense(inner, WIDTH, "layer_2") + states)
    return states


def summary(states, kind, *, projects):
    with tf.variable_scope("sequnece_summary"):
        pooled = states[-1] if kind == "last" else tf.reduce_mean(states, 0)
        return dense(pooled, WIDTH, "summary", tf.tanh) if projects else pooled


def language_model(_, settings):
    tf.get_variable("transformer/mask_emb/mask_emb", [1, 1, WIDTH])
    tf.get_variable("lm_loss/bias", [settings["n_token"]])


def classifier(states, _):
    logits = dense(summary(states, "last", projects=True), 3, "classification_mnli/logit")
    tf.train.AdamOptimizer().minimize(tf.reduce_mean(tf.nn.log_softmax(logits)))


def regression(states, _):
    logits = dense(summary(states, "mean", projects=False), 1, "regression_sts-b/logit")
    tf.square(tf.squeeze(logits, -1) - tf.zeros(ROWS))


def make(folder, head, *, cased=True, clamp_len=0, use_tpu=False, **options):
    settings = SHAPE | {"ff_activation": "gelu", "untie_r": True} | options
    settings["n_token"] = write_pieces(folder, cased=cased)
    kit.write_json(folder / "xlnet_config.json", settings)
    with kit.checkpoint(folder / PREFIX), tf.variable_scope("model"):
        with tf.variable_scope("transformer"):
            states = transformer(settings, clamp_len, use_tpu)
        head(states, settings)


def main(out):
    make(out / "xlnet", language_model)
    kit.resave(out / "xlnet" / PREFIX, out / "xlnet" / PREFIX)  # a release has no forward pass
    make(out / "xlnet-classifier", classifier)
    options = {"untie_r": False, "ff_activation": "relu", "clamp_len": 5, "use_tpu": True}
    make(out / "xlnet-regression", regression, cased=False, **options)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
