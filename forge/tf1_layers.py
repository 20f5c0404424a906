"""What the TF1 families share: their sizes, their inputs, and layers made of Google's BERT code.

Only BERT's own code is on a package index. The other models are put together from its parts, under
their authors' variable names.
"""

from forge import tf1_kit as kit
from forge.tf1_kit import modeling, tf

DROPOUT = 0.1
POSITIONS = 64
PREFIX = "model.ckpt"
BATCH, LENGTH, MASKED = 3, 40, 5
SHAPE = {
    "hidden_size": 32,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "intermediate_size": 48,
    "hidden_act": "gelu",
    "max_position_embeddings": POSITIONS,
    "type_vocab_size": 2,
}


def features(batch=BATCH, length=LENGTH):
    rows = dict.fromkeys(("ids", "mask", "types"), (batch, length))
    return kit.queued(**rows, positions=(batch, MASKED), labels=(batch,))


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


def word_logits(states, table, activation, transform="transform"):
    with tf.variable_scope(transform):
        states = tf.layers.dense(states, table.shape[1], activation, name="dense")
        states = modeling.layer_norm(states)
    bias = tf.get_variable("output_bias", table.shape[:1])
    return tf.nn.bias_add(tf.matmul(states, table, transpose_b=True), bias)
