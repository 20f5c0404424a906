"""Checkpoints whose every name is random, in the graph too: `python -m forge.tf1_renamed OUT`.

Each model has a folder `original`, and a folder for each seed.
"""

import random
import re
import string
import sys
from functools import cache, partial
from pathlib import Path
from unittest import mock

from forge.tf1_albert import make_albert
from forge.tf1_bert import classifier, copied, make_bert
from forge.tf1_electra import Tower, make_electra
from forge.tf1_kit import modeling, tf

SEEDS = (1, 2)
_TRAINING_STATE = re.compile(r"global_step$|/adam_[mv]$")


def renamer(variables, seed):
    """Each scope gets a name of its own, so that not even the layers' numbers are left."""
    draw = random.Random(seed)
    scopes = {name[: end.start()] for name in variables for end in re.finditer("/|$", name)}
    words = {s: "".join(draw.choices(string.ascii_lowercase, k=7)) for s in sorted(scopes)}

    @cache
    def rename(name):
        scope, _, last = name.rpartition("/")
        return (f"{rename(scope)}/" if scope else "") + words.get(name, last)

    return rename


def rename_all(source, prefix, seed):
    reader = tf.train.load_checkpoint(str(source))
    stored = reader.get_variable_to_shape_map()
    rename = renamer([name for name in stored if not _TRAINING_STATE.search(name)], seed)
    with tf.Session(graph=tf.Graph()) as session:
        values = [tf.constant(reader.get_tensor(name)) for name in stored]
        names, whole = list(map(rename, stored)), [""] * len(stored)
        save = tf.raw_ops.SaveV2
        session.run(
            save(prefix=str(prefix), tensor_names=names, shape_and_slices=whole, tensors=values)
        )
    meta = tf.MetaGraphDef.FromString(Path(f"{source}.meta").read_bytes())
    meta.collection_def.clear()
    for node in meta.graph_def.node:
        node.name = rename(node.name)
        node.input[:] = [re.sub(r"[^^:]+", lambda m: rename(m[0]), n, count=1) for n in node.input]
    Path(f"{prefix}.meta").write_bytes(meta.SerializeToString())


def attention(score, from_tensor, attention_mask, num_attention_heads, size_per_head, **_):
    """A lab's own, which makes the value first and the query last."""
    shape = [*from_tensor.shape[:2], num_attention_heads, size_per_head]
    width = num_attention_heads * size_per_head
    value, key, query = (
        tf.reshape(tf.layers.dense(from_tensor, width, name=name), shape)
        for name in ("value", "key", "query")
    )
    penalty = (1.0 - tf.cast(attention_mask[:, None], tf.float32)) * -10000.0
    weights = tf.nn.softmax(score(query, key) / size_per_head**0.5 + penalty)
    return tf.einsum("bkhd,bhqk->bqhd", value, weights)


def key_first(query, key):
    return tf.transpose(tf.einsum("bkhd,bqhd->bhkq", key, query), [0, 1, 3, 2])


def computed_axes(query, key):
    """Only running the graph shows which axis ends up last."""
    return tf.transpose(tf.einsum("bkhd,bqhd->bhkq", key, query), tf.abs([0, 1, -3, 2]))


def make_own_attention(score, folder):
    with mock.patch.object(modeling, "attention_layer", partial(attention, score)):
        make_bert(folder, classifier)


def main(out):
    makers = {
        "bert": make_bert,
        "key-first": partial(make_own_attention, key_first),
        "computed-axes": partial(make_own_attention, computed_axes),
        "albert": partial(make_albert, labels=3, groups=2, inner_groups=2),
        "electra": lambda folder: make_electra(folder, Tower(32, 4, 48), Tower(16, 1, 64)),
    }
    for name, make in makers.items():
        make(out / name / "original")
        for seed in SEEDS:
            with copied(out / name / "original", out / name / str(seed)) as prefixes:
                rename_all(*prefixes, seed)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
