"""SavedModels and object checkpoints, of transformers classes and in the Model Garden layout."""

import json
import string
import sys
from functools import partial
from pathlib import Path

import numpy as np

from hubport.reference.runtimes import TENSORFLOW
from hubport.reference.workers.tensorflow.setup import import_tensorflow

sys.path.insert(0, str(TENSORFLOW.install()))
tf = import_tensorflow()
keras = tf.keras

TOKENS = [
    *["[UNK]", "[CLS]", "[SEP]", "[PAD]", "[MASK]", "the", "of", "is", ".", ","],
    *string.ascii_lowercase,
    *(f"##{letter}" for letter in string.ascii_lowercase),
]
WIDTH, HEADS, INNER, LENGTH = 16, 2, 24, 48
INPUTS = ("input_word_ids", "input_mask", "input_type_ids")
HEAD = "predictions/transform/logits"
RANDOM = np.random.default_rng(0)


def randomised(model):
    for weight in model.weights:
        weight.assign(RANDOM.normal(0, 0.5, weight.shape))
    return model


def write_vocabulary(folder, name="vocab.txt"):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / name).write_text("".join(f"{token}\n" for token in TOKENS))
    return str(folder / name)


def stepped(optimizer, model):
    """The optimizer, with its slots made."""
    weights = model.trainable_weights
    optimizer.apply_gradients((tf.ones_like(weight), weight) for weight in weights)
    return optimizer


def transformers_checkpoints(out):
    import transformers

    config = transformers.BertConfig(
        vocab_size=len(TOKENS),
        hidden_size=WIDTH,
        num_attention_heads=HEADS,
        intermediate_size=INNER,
        max_position_embeddings=LENGTH,
        num_hidden_layers=1,
        num_labels=3,
        architectures=["BertForSequenceClassification"],
    )
    model, twin = (
        transformers.TFBertForSequenceClassification(config, name="bert_classifier")
        for _ in range(2)
    )
    for each in (model, twin):
        each(each.dummy_inputs)
        randomised(each)

    def folder(name):
        transformers.BertTokenizerFast(write_vocabulary(out / name)).save_pretrained(out / name)
        config.save_pretrained(out / name)
        return out / name

    for name, objects in {
        "adam": {"a_trainer": stepped(keras.optimizers.Adam(), model), "net": model},
        "legacy-adam": {"model": model, "adam": stepped(keras.optimizers.legacy.Adam(), model)},
        "twins": {"student": model, "teacher": twin},
        "stranger": {"model": model, "extra": tf.Variable([1.0, 2.0], name="crf/transitions")},
    }.items():
        tf.train.Checkpoint(step=tf.Variable(7), **objects).save(str(folder(name) / "ckpt"))
    numbered = tf.Module()
    numbered.numbered = list(model.weights)
    tf.saved_model.save(numbered, str(folder("numbered") / "saved_model/1"))


class Block(keras.layers.Layer):
    def __init__(self, activation, epsilon, norm_first, **options):
        super().__init__(**options)
        layers = keras.layers
        self.norm_first = norm_first
        self.attend = layers.MultiHeadAttention(HEADS, WIDTH // HEADS, name="self_attention")
        self.widen = layers.Dense(INNER, activation, name="intermediate")
        self.narrow = layers.Dense(WIDTH, name="output")
        self.norms = [
            layers.LayerNormalization(epsilon=epsilon, name=f"{name}_layer_norm")
            for name in ("self_attention", "output")
        ]

    def call(self, state, visible):
        steps = (lambda x: self.attend(x, x, attention_mask=visible), self.feed_forward)
        for step, norm in zip(steps, self.norms, strict=True):
            state = state + step(norm(state)) if self.norm_first else norm(state + step(state))
        return state

    def feed_forward(self, state):
        return self.narrow(self.widen(state))


class Garden(keras.layers.Layer):
    """Keras's own layers, under the names that the Model Garden gives them."""

    def __init__(
        self,
        *,
        tanh_gelu=True,
        epsilon=1e-12,
        norm_first=False,
        classes=None,
        tags=False,
        head=HEAD,
    ):
        super().__init__(name="bert_encoder")
        self.tags = tags
        layers = keras.layers

        def gelu(x):
            return tf.nn.gelu(x, approximate=tanh_gelu)

        self.words = layers.Embedding(len(TOKENS), WIDTH, name="word_embeddings")
        self.positions = layers.Embedding(LENGTH, WIDTH, name="position_embedding")
        self.types = layers.Embedding(2, WIDTH, name="type_embeddings")
        self.norm = layers.LayerNormalization(epsilon=epsilon, name="embeddings/layer_norm")
        self.blocks = [
            Block(gelu, epsilon, norm_first, name=f"transformer/layer_{n}") for n in range(2)
        ]
        self.pool = layers.Dense(WIDTH, "tanh", name="pooler_transform")
        self.head = classes and layers.Dense(classes, name=head)
        self(*[tf.ones((1, 2), tf.int32)] * 3)
        randomised(self)

    def call(self, ids, mask, types):
        positions = self.positions(tf.range(tf.shape(ids)[1]))
        states = [self.norm(self.words(ids) + positions + self.types(types))]
        for block in self.blocks:
            states.append(block(states[-1], mask[:, None]))
        pooled = self.pool(states[-1][:, 0])
        read = states[-1] if self.tags else pooled
        return (self.head(read) if self.head else pooled), states[1:]


def hub_module(encoder, call, signature):
    module = tf.Module()
    module.numbered = list(encoder.weights)
    module.__call__ = tf.function(call, [signature])
    return module


def export_legacy(folder):
    """Lists in and out, a fixed length, and the vocabulary and casing inside."""
    encoder = Garden(tanh_gelu=False, epsilon=1e-3)

    def call(inputs):
        pooled, states = encoder(*inputs)
        return [pooled, states[-1]]

    module = hub_module(encoder, call, [tf.TensorSpec((None, LENGTH), tf.int32)] * 3)
    module.vocab_file = tf.saved_model.Asset(write_vocabulary(folder.parent, "cased_vocab.txt"))
    module.do_lower_case = tf.Variable(False, trainable=False)
    tf.saved_model.save(module, str(folder))


def export_current(folder, *, talks=False, **options):
    encoder = Garden(**options)

    def call(inputs):
        if talks:
            tf.print("called")
        pooled, states = encoder(*(inputs[name] for name in INPUTS))
        return {"pooled_output": pooled, "sequence_output": states[-1], "encoder_outputs": states}

    signature = {name: tf.TensorSpec((None, None), tf.int32) for name in INPUTS}
    tf.saved_model.save(hub_module(encoder, call, signature), str(folder))
    write_vocabulary(folder / "assets")


def export_head(folder, finish, **options):
    model = Garden(**options)

    def call(inputs):
        return finish(model(*(inputs[name] for name in INPUTS))[0])

    signature = {name: tf.TensorSpec((None, None), tf.int32) for name in INPUTS}
    tf.saved_model.save(hub_module(model, call, signature), str(folder))
    write_vocabulary(folder / "assets")


def garden_heads(out):
    export_head(out / "saved-classifier", tf.identity, classes=3)
    export_head(out / "saved-tagger", lambda logits: {"logits": logits}, classes=3, tags=True)
    export_head(out / "saved-spans", partial(tf.unstack, axis=-1), classes=2, tags=True)


def garden_checkpoints(out):
    for name, options in {
        "garden-classifier": {"classes": 2, "head": "sentence_prediction/logits"},
        "garden-tagger": {"classes": 3, "tags": True},
        "garden-two-outputs": {"classes": 2},
    }.items():
        write_vocabulary(out / name)
        tf.train.Checkpoint(model=Garden(**options)).save(str(out / name / "ckpt"))
    stated = {"hidden_act": "gelu", "hidden_size": WIDTH, "num_attention_heads": HEADS}
    (out / "garden-classifier/bert_config.json").write_text(json.dumps(stated))

    write_vocabulary(out / "garden-names")
    named = {weight.name.removesuffix(":0"): weight for weight in Garden().weights}
    named["global_step"] = tf.Variable(7)
    tf.compat.v1.train.Saver(named).save(None, str(out / "garden-names/bert_model.ckpt"))


def main(out):
    transformers_checkpoints(out)
    export_legacy(out / "hub-legacy")
    export_current(out / "hub")
    export_current(out / "hub-pre-norm", norm_first=True)
    export_current(out / "hub-impure", talks=True)
    garden_checkpoints(out)
    garden_heads(out)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
