"""Known families as other labs save them, a folder each: `python -m forge.tf1_variants OUT`."""

import sys
from pathlib import Path

from forge import tf1_kit as kit
from forge.tf1_bert import encoder, make_bert, open_features
from forge.tf1_gpt2 import _causal_attention, _conv1d, _gpt2_norm
from forge.tf1_kit import modeling, tf
from forge.tf1_layers import (
    POSITIONS,
    PREFIX,
    SHAPE,
    attend,
    embed,
    features,
    word_logits,
)

WIDTH, HEADS, INNER = SHAPE["hidden_size"], SHAPE["num_attention_heads"], SHAPE["intermediate_size"]
NARROW = 24


def several_heads(config):
    """Parallel heads in three spellings, one of two layers, a CRF, and an LM head of its own."""
    model = encoder(config, features())
    pooled, states = model.get_pooled_output(), model.get_sequence_output()
    logits = [tf.layers.dense(pooled, WIDTH, name="intent/dense")]
    for name in ("mood", "topic"):
        weights = tf.get_variable(f"{name}_output_weights", [3, WIDTH])
        product = tf.matmul(pooled, weights, transpose_b=True)
        logits.append(tf.nn.bias_add(product, tf.get_variable(f"{name}_output_bias", [3])))
    hidden = tf.layers.dense(pooled, 8, tf.tanh, name="deep/hidden")
    logits.append(tf.layers.dense(hidden, 2, name="deep/out"))
    logits.append(tf.layers.dense(states, 5, name="slots"))
    with tf.variable_scope("lm"):
        logits.append(word_logits(states, model.get_embedding_table(), modeling.gelu))
    losses = [tf.reduce_mean(tf.nn.log_softmax(each)) for each in logits]
    loss = tf.add_n(losses) + tf.reduce_mean(tf.get_variable("crf/transitions", [5, 5]))
    with tf.variable_scope("train"):
        tf.train.AdamOptimizer(name="LabAdam").minimize(loss)


def steered(config):
    """A variable that lies outside the encoder's scope, and that each layer computes with."""
    slope = tf.get_variable("steering/slope", [INNER])
    config.hidden_act = lambda x: modeling.gelu(x * slope)
    encoder(config, open_features(), training=False)


def make_sentencepiece_bert(folder):
    settings = SHAPE | {"vocab_size": kit.write_albert_pieces(folder)}
    (folder / "30k-clean.model").rename(folder / "wiki.model")
    with kit.checkpoint(folder / PREFIX):
        encoder(modeling.BertConfig.from_dict(settings), open_features(), training=False)


def make_hub_module(folder):
    """Its signature says that text keeps its case, though its vocabulary looks uncased."""
    settings = SHAPE | {"vocab_size": kit.write_wordpieces(folder / "assets")}
    with kit.checkpoint(folder / "variables/variables"):
        encoder(modeling.BertConfig.from_dict(settings), open_features(), training=False)
        casing = {"do_lower_case": tf.saved_model.build_tensor_info(tf.constant(False))}
        meta = tf.train.export_meta_graph()
    signature = tf.saved_model.build_signature_def(outputs=casing)
    meta.signature_def["tokenization_info"].CopyFrom(signature)
    from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

    (folder / "saved_model.pb").write_bytes(SavedModel(meta_graphs=[meta]).SerializeToString())
    for name in ("variables.meta", "checkpoint"):
        (folder / "variables" / name).unlink()


def own_norm(states, layer, name):
    """Named as Keras names it: by a name scope that is new each time that a group runs."""
    group, turn = divmod(layer, 2)
    scope = f"group_{group}{f'_{turn}' if turn else ''}/layer_{layer}/inner_group_0/{name}"
    return modeling.layer_norm(states, f"encoder/transformer/{scope}")


def make_albert_with_own_norms(folder):
    config = SHAPE | {"embedding_size": NARROW, "num_hidden_layers": 4, "num_hidden_groups": 2}
    config["vocab_size"] = kit.write_albert_pieces(folder)
    kit.write_json(folder / "albert_config.json", config)
    with kit.checkpoint(folder / PREFIX), tf.variable_scope("bert", reuse=tf.AUTO_REUSE):
        given = features()
        states, _ = embed(given["ids"], given["types"], config["vocab_size"], NARROW)
        states = tf.layers.dense(states, WIDTH, name="encoder/embedding_hidden_mapping_in")
        for layer in range(4):
            shared = f"encoder/transformer/group_{layer // 2}/inner_group_0"
            with tf.variable_scope(f"{shared}/attention_1/self"):
                context = attend(states, given["mask"], HEADS, WIDTH // HEADS)
            states += tf.layers.dense(context, WIDTH, name=f"{shared}/attention_1/output/dense")
            states = own_norm(states, layer, f"layer_normalization_{2 * layer + 1}")
            with tf.variable_scope(f"{shared}/ffn_1/intermediate"):
                inner = tf.layers.dense(states, INNER, modeling.gelu, name="dense")
                states += tf.layers.dense(inner, WIDTH, name="output/dense")
            states = own_norm(states, layer, f"layer_normalization_{2 * layer + 2}")


def shared_layer(states, mask, norms_first):
    def block(states, scope, inner):
        with tf.variable_scope(scope):
            given = modeling.layer_norm(states, "LayerNorm") if norms_first else states
        update = inner(given)
        with tf.variable_scope(scope):
            update = tf.layers.dense(update, WIDTH, name="dense")
            states += update
            return states if norms_first else modeling.layer_norm(states, "LayerNorm")

    def attention(states):
        with tf.variable_scope("attention/self"):
            return attend(states, mask, HEADS, WIDTH // HEADS)

    def widen(states):
        return tf.layers.dense(states, INNER, modeling.gelu, name="intermediate/dense")

    with tf.variable_scope("encoder/layer_shared", reuse=tf.AUTO_REUSE):
        return block(block(states, "attention/output", attention), "output", widen)


def make_albert_zh(folder, ln_type="postln"):
    config = SHAPE | {"embedding_size": NARROW, "num_hidden_layers": 3, "ln_type": ln_type}
    config["vocab_size"] = kit.write_wordpieces(folder)
    kit.write_json(folder / "albert_config_tiny.json", config)
    with kit.checkpoint(folder / PREFIX):
        given = features(batch=1)
        given["types"] = tf.placeholder(tf.int32, given["types"].shape[1:])  # flat, as released
        with tf.variable_scope("bert"):
            with tf.variable_scope("embeddings"):
                words, table = modeling.embedding_lookup(given["ids"], config["vocab_size"], NARROW)
                widening = tf.get_variable("word_embeddings_2", [NARROW, WIDTH])
                states = modeling.embedding_postprocessor(
                    tf.matmul(words, widening),
                    True,
                    given["types"],
                    token_type_vocab_size=2,
                    max_position_embeddings=POSITIONS,
                )
            for _ in range(3):
                states = shared_layer(states, given["mask"], ln_type == "preln")
        with tf.variable_scope("cls/predictions"):
            word_logits(states, tf.matmul(table, widening), modeling.gelu)


def make_released_gpt2(folder, length=300):
    """As OpenAI's graph: fixed to the whole context, with one-hot lookups behind a function."""
    from tensorflow.python.framework.function import Defun

    words = kit.write_byte_pairs(folder)
    with kit.checkpoint(folder / PREFIX), tf.variable_scope("model"):

        def lookup(table, ids):
            @Defun(tf.float32, shape_func=lambda op: [op.inputs[0].shape])
            def passed(x):
                return x

            rows = tf.matmul(tf.one_hot(tf.reshape(ids, [-1]), table.shape[0]), passed(table))
            return tf.reshape(rows, [1, length, WIDTH])

        table = tf.get_variable("wte", [words, WIDTH])
        states = lookup(table, tf.placeholder(tf.int32, [1, length]))
        states += lookup(tf.get_variable("wpe", [length, WIDTH]), tf.range(length))
        with tf.variable_scope("h0"):
            states += _causal_attention(_gpt2_norm(states, "ln_1"), HEADS)
            inner = _conv1d(_gpt2_norm(states, "ln_2"), "mlp/c_fc", INNER)
            states += _conv1d(modeling.gelu(inner), "mlp/c_proj", WIDTH)
        tf.matmul(tf.reshape(_gpt2_norm(states, "ln_f"), [-1, WIDTH]), table, transpose_b=True)


def main(out):
    make_bert(out / "variants-heads", several_heads)
    make_bert(out / "variants-steered", steered)
    make_sentencepiece_bert(out / "variants-sentencepiece")
    make_hub_module(out / "variants-hub-module")
    make_albert_with_own_norms(out / "variants-own-norms")
    make_albert_zh(out / "variants-albert-zh")
    make_albert_zh(out / "variants-preln", "preln")
    make_released_gpt2(out / "variants-gpt2")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
