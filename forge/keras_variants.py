"""Keras models that people build around an encoder: own heads, two towers, and other formats."""

import sys
from pathlib import Path

from forge.tensorflow_objects import (
    INPUTS,
    LENGTH,
    TOKENS,
    WIDTH,
    Garden,
    export_current,
    keras,
    randomised,
    stepped,
    tf,
    write_vocabulary,
)
from hubport.reference.runtimes import TENSORFLOW_TEXT

sys.path.insert(0, str(TENSORFLOW_TEXT.install()))
Dense = keras.layers.Dense
PACKED = LENGTH - 8


class HubLayer(keras.layers.Layer):
    """What hub.KerasLayer is to a SavedModel."""

    def __init__(self, folder):
        super().__init__()
        self._func = tf.saved_model.load(str(folder))

    def call(self, inputs):
        return self._func(inputs)


def export_preprocessing(folder, vocabulary, *, lower_case=True):
    import tensorflow_text as text

    index = tf.lookup.TextFileIndex
    lines = tf.lookup.TextFileInitializer(
        vocabulary, tf.string, index.WHOLE_LINE, tf.int64, index.LINE_NUMBER
    )
    module, strings = tf.Module(), [tf.TensorSpec([None], tf.string)]
    module.table = tf.lookup.StaticHashTable(lines, -1)
    tokenizer = text.BertTokenizer(module.table, lower_case=lower_case)

    def pack(texts):
        ids = module.tokenize.__call__(texts).merge_dims(1, 2)
        [ids] = text.RoundRobinTrimmer(PACKED - 2).trim([ids])
        first, last = (TOKENS.index(token) for token in ("[CLS]", "[SEP]"))
        ids = text.combine_segments([ids], first, last)[0]
        parts = (ids, tf.ones_like(ids), tf.zeros_like(ids))
        padded = (tf.cast(part.to_tensor(shape=[None, PACKED]), tf.int32) for part in parts)
        return dict(zip(INPUTS, padded, strict=True))

    module.tokenize = tf.Module()
    module.tokenize.__call__ = tf.function(lambda texts: tokenizer.tokenize(texts), strings)
    module.__call__ = tf.function(pack, strings)
    tf.saved_model.save(module, str(folder))


def classifiers(out):
    export_current(encoder := out / "encoder")

    def save(name, head, *, preprocessing=None):
        if preprocessing:
            inputs = keras.Input((), dtype=tf.string)
            packed = HubLayer(preprocessing)(inputs)
        else:
            names = ("segment_ids", "attention_mask", "input_ids")
            inputs = [keras.Input((None,), dtype=tf.int32, name=name) for name in names]
            packed = dict(zip(INPUTS, reversed(inputs), strict=True))
        model = keras.Model(inputs, head(HubLayer(encoder)(packed)))
        for layer in (layer for layer in model.layers if isinstance(layer, Dense)):
            randomised(layer)
        model.save(str(out / name))
        write_vocabulary(out / name / "assets")

    def softmax(encoded):
        return Dense(3, "softmax", name="mood")(keras.layers.Dropout(0.1)(encoded["pooled_output"]))

    def own_pooler(encoded):
        return Dense(2, "sigmoid")(Dense(WIDTH, "tanh")(encoded["sequence_output"][:, 0]))

    def hidden(encoded):
        return Dense(2, name="last")(Dense(8, "relu", name="hidden")(encoded["pooled_output"]))

    def parallel(encoded):
        sizes = {"topic": 4, "mood": 3}
        return [Dense(size, name=name)(encoded["pooled_output"]) for name, size in sizes.items()]

    for name, lower_case in {"uncased": True, "cased": False}.items():
        folder = out / f"preprocessing-{name}"
        export_preprocessing(folder, write_vocabulary(out), lower_case=lower_case)
        save(f"takes-{name}-text", softmax, preprocessing=folder)
    for head in (own_pooler, hidden, parallel):
        save(head.__name__.replace("_", "-"), head)


def built(layer):
    with tf.name_scope(layer.name):
        layer.build((None, WIDTH))
    return randomised(layer)


def garden_checkpoints(out):
    for name in ("garden-own-pooler", "garden-adapter"):
        encoder = Garden()
        head = [
            built(Dense(size, name=f"sentence_prediction/{layer}"))
            for layer, size in {"pooler_dense": WIDTH, "logits": 3}.items()
        ]
        objects = {"encoder": encoder, "head": head}
        if name == "garden-adapter":
            encoder.blocks[0].adapter = built(Dense(WIDTH, name="adapter"))
            objects["crf"] = tf.Variable([1.0, 2.0], name="crf/transitions")
        write_vocabulary(out / name)
        tf.train.Checkpoint(**objects).save(str(out / name / "ckpt"))


def transformers_models(out):
    import transformers

    def config(width, heads):
        return transformers.ElectraConfig(
            vocab_size=len(TOKENS),
            embedding_size=12,
            hidden_size=width,
            num_attention_heads=heads,
            intermediate_size=2 * width,
            max_position_embeddings=LENGTH,
            num_hidden_layers=1,
            architectures=["ElectraForPreTraining"],
        )

    def folder(name):
        config(WIDTH, 4).save_pretrained(out / name)
        write_vocabulary(out / name)
        return out / name

    class Pretraining(keras.Model):
        def __init__(self):
            super().__init__()
            self.discriminator = transformers.TFElectraForPreTraining(config(WIDTH, 4))
            self.generator = transformers.TFElectraForMaskedLM(config(WIDTH // 2, 2))
            shared = self.discriminator.electra.embeddings
            self.generator.electra.embeddings = shared
            self.generator.generator_lm_head.input_embeddings = shared

        def call(self, ids):
            return self.discriminator(ids).logits, self.generator(ids).logits

    (towers := Pretraining())(tf.ones((1, 2), tf.int32))
    adam = stepped(keras.optimizers.Adam(), randomised(towers))
    tf.train.Checkpoint(adam=adam, model=towers).save(str(folder("towers") / "ckpt"))

    ids = keras.Input((None,), dtype=tf.int32)
    states = transformers.TFElectraModel(config(WIDTH, 4))(ids).last_hidden_state
    wrapper = randomised(keras.Model(ids, Dense(2, name="sentiment")(states[:, 0])))
    wrapper.save(str(folder("wrapped") / "model.h5"))


def plain_models(out):
    model = keras.Sequential([keras.Input((4,)), Dense(3, name="first"), Dense(2, name="second")])
    (out / "plain").mkdir()
    for name in ("whole.h5", "model.keras"):
        model.save(str(out / "plain" / name))
    for name in ("weights.h5", "model.weights.h5"):
        model.save_weights(str(out / "plain" / name))


if __name__ == "__main__":
    for make in (classifiers, garden_checkpoints, transformers_models, plain_models):
        make(Path(sys.argv[1]))
