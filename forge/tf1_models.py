"""ALBERT, ELECTRA, ConvBERT and GPT-2 as TF1 graphs, under their authors' variable names.

Their code is on no package index, so they are put together here, from Google's BERT where they can.
"""

from dataclasses import dataclass

from forge.tf1_kit import erf_gelu, modeling, tf

DROPOUT = 0.1
POSITIONS = 64
KERNEL_SIZE = 9


@dataclass
class Tower:
    width: int
    heads: int
    inner: int
    layers: int = 2
    groups: int | None = None
    """Of ConvBERT's feed-forward layers. None makes it ELECTRA."""


def embed(ids, types, vocabulary, width):
    with tf.variable_scope("embeddings", reuse=tf.AUTO_REUSE):
        words, table = modeling.embedding_lookup(ids, vocabulary, width)
        states = modeling.embedding_postprocessor(
            words, True, types, token_type_vocab_size=2, max_position_embeddings=POSITIONS
        )
    return states, table


def add_and_norm(residual, update):
    return modeling.layer_norm(residual + modeling.dropout(update, DROPOUT))


def attend(states, mask, heads, size):
    pairs = modeling.create_attention_mask_from_input_mask(states, mask)
    context = modeling.attention_layer(
        states, states, pairs, heads, size, attention_probs_dropout_prob=DROPOUT
    )
    return tf.reshape(context, [*states.shape[:2], heads * size])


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


def electra_tower(scope, tower, features, vocabulary, embedding_width):
    with tf.variable_scope("electra"):  # the generator borrows the discriminator's embeddings
        states, table = embed(features["ids"], features["types"], vocabulary, embedding_width)
    with tf.variable_scope(scope):
        if embedding_width != tower.width:
            states = tf.layers.dense(states, tower.width, name="embeddings_project")
        for layer in range(tower.layers):
            with tf.variable_scope(f"encoder/layer_{layer}"):
                states = _electra_layer(states, features["mask"], tower)
    return states, table


def _electra_layer(states, mask, tower):
    size = tower.width // tower.heads
    with tf.variable_scope("attention/self"):
        if tower.groups is None:
            context = attend(states, mask, tower.heads, size)
        else:
            context = _mixed_attention(states, mask, tower.heads // 2, size)
    with tf.variable_scope("attention/output"):
        states = add_and_norm(states, tf.layers.dense(context, tower.width, name="dense"))
    with tf.variable_scope("intermediate"):
        inner = erf_gelu(_grouped_dense(states, tower.inner, tower.groups))
    with tf.variable_scope("output"):
        return add_and_norm(states, _grouped_dense(inner, tower.width, tower.groups))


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
    if groups in (None, 1):
        return tf.layers.dense(states, width, name="dense")
    *leading, source = states.shape.as_list()
    with tf.variable_scope("g_dense"):
        kernel = tf.get_variable("kernel", [groups, source // groups, width // groups])
        parts = tf.transpose(tf.reshape(states, [-1, groups, source // groups]), [1, 0, 2])
        joined = tf.reshape(tf.transpose(tf.matmul(parts, kernel), [1, 0, 2]), [*leading, width])
        return tf.nn.bias_add(joined, tf.get_variable("bias", [width]))


def word_logits(states, table, activation, transform="transform"):
    with tf.variable_scope(transform):
        states = tf.layers.dense(states, table.shape[1], activation, name="dense")
        states = modeling.layer_norm(states)
    bias = tf.get_variable("output_bias", table.shape[:1])
    return tf.nn.bias_add(tf.matmul(states, table, transpose_b=True), bias)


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
