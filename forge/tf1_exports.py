"""TF1 serving exports, and heads that only a graph tells apart: `python -m forge.tf1_exports OUT`.

Each encoder computes the erf form of GELU, while its config file says only "gelu".
"""

import sys
from functools import partial
from pathlib import Path

from forge import tf1_kit as kit
from forge.tf1_bert import encoder, make_bert, open_features
from forge.tf1_kit import modeling, tf
from forge.tf1_layers import LENGTH, PREFIX

EXPORT = "export/1580000000"
SERVING = [tf.saved_model.SERVING]


def parsed_features():
    """As an Estimator's `build_parsing_serving_input_receiver_fn` takes them."""
    specs = dict.fromkeys(("ids", "mask", "types"), tf.FixedLenFeature([LENGTH], tf.int64))
    parsed = tf.parse_example(tf.placeholder(tf.string, [None]), specs)
    return {name: tf.cast(values, tf.int32) for name, values in parsed.items()}


def classifier(config, features=open_features, *, training=False, finish=tf.nn.softmax, outputs=3):
    pooled = encoder(config, features(), training=training).get_pooled_output()
    finish(tf.layers.dense(pooled, outputs, name="classifier"))


def two_for_each_token(config, finish):
    states = encoder(config, open_features(), training=False).get_sequence_output()
    finish(tf.layers.dense(states, 2, name="classifier"))


def printing(config):
    config.hidden_act = lambda x: kit.erf_gelu(tf.Print(x, [], "the graph has run"))
    classifier(config)


def for_a_tpu(config):
    """TPUEstimator hides the model in one call, so that its graph shows only the variables."""
    for name, shape in tf.train.list_variables(config.checkpoint):
        tf.get_variable(name, shape)


def export(folder, graphs, *, as_text=False):
    """A SavedModel with one of the `graphs` for each set of tags, and no .meta file."""
    make_bert(folder, classifier, erf=True)
    config = modeling.BertConfig.from_json_file(str(folder / "bert_config.json"))
    config.hidden_act, config.checkpoint = kit.erf_gelu, str(folder / PREFIX)
    builder = tf.saved_model.Builder(str(folder / EXPORT))
    for number, (tags, build) in enumerate(graphs):
        with tf.Graph().as_default(), tf.Session() as session:
            build(config)
            if number:
                builder.add_meta_graph(tags, strip_default_attrs=True)
            else:
                tf.train.Saver().restore(session, config.checkpoint)
                builder.add_meta_graph_and_variables(session, tags, strip_default_attrs=True)
    builder.save(as_text)
    for path in (*folder.glob(f"{PREFIX}*"), folder / "checkpoint"):
        path.unlink()


def main(out):
    serving = (SERVING, partial(classifier, features=parsed_features))
    training = (["train"], partial(classifier, training=True))
    export(out / "serving", [([*SERVING, "tpu"], for_a_tpu), training, serving])
    export(out / "serving-as-text", [serving], as_text=True)
    export(out / "serving-impure", [(SERVING, printing)])

    def sigmoid_loss(logits):
        tf.nn.sigmoid_cross_entropy_with_logits(labels=tf.zeros_like(logits), logits=logits)

    heads = {
        "spans": partial(two_for_each_token, finish=partial(tf.unstack, axis=-1)),
        "two-tags": partial(two_for_each_token, finish=tf.nn.log_softmax),
        "two-logits": partial(two_for_each_token, finish=tf.identity),
        "multi-label": partial(classifier, finish=sigmoid_loss),
        "regression": partial(classifier, finish=lambda logits: tf.square(logits - 1), outputs=2),
    }
    for name, build in heads.items():
        make_bert(out / name, build, erf=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
