"""Real TensorFlow in its 1.x manner: Google's BERT scripts, vocabularies, and saving."""

import importlib
import io
import json
import string
import sys
from contextlib import contextmanager
from itertools import cycle

import numpy as np

from forge.corpus import SENTENCES
from hubport.reference.runtimes import TENSORFLOW

sys.path.insert(0, str(TENSORFLOW.install()))

from hubport.reference.workers.tf1.google_bert import import_modeling, tf

tf.disable_v2_behavior()
tf.logging.set_verbosity(tf.logging.ERROR)
modeling = import_modeling()


def script(name):
    """One of Google's scripts. They define the same flags, so each one's are forgotten."""
    importlib.import_module("bert.tokenization")
    known = set(tf.flags.FLAGS)
    module = importlib.import_module(f"bert.{name}")
    for flag in set(tf.flags.FLAGS) - known:
        delattr(tf.flags.FLAGS, flag)
    return module


def erf_gelu(x):
    return x * (0.5 * (1.0 + tf.erf(x / tf.sqrt(2.0))))


def queued(**shapes):
    """Integer features of fixed shapes from an input pipeline, as an Estimator gets them."""
    zeros = {name: np.zeros(shape, np.int32) for name, shape in shapes.items()}
    return tf.data.make_one_shot_iterator(tf.data.Dataset.from_tensors(zeros).repeat()).get_next()


def train(loss):
    script("optimization").create_optimizer(loss, 1e-4, 1000, 10, use_tpu=False)


@contextmanager
def checkpoint(prefix, values=None, *, shards=1):
    """Save the graph that the block builds. Variables without `values` are randomised.

    TensorFlow writes a data shard for each device that holds variables.
    """
    random = np.random.default_rng(0)

    def drawn(variable):
        if variable.dtype.is_integer:
            return 1000
        centre = variable.op.name.split("/part_")[0].endswith(("gamma", "/g"))
        return random.normal(centre, 0.2, variable.shape.as_list())

    prefix.parent.mkdir(parents=True, exist_ok=True)
    devices = cycle(f"/cpu:{number}" for number in range(shards))

    def placed(operation):
        return next(devices) if operation.type == "VariableV2" else operation.device

    with tf.Graph().as_default(), tf.device(placed if shards > 1 else None):
        yield
        variables = tf.global_variables()
        feeds = {
            each.initializer.inputs[1]: values[each.op.name] if values else drawn(each)
            for each in variables
        }
        saver = tf.train.Saver(sharded=shards > 1)
        with tf.Session(config=tf.ConfigProto(device_count={"CPU": shards})) as session:
            session.run([each.initializer for each in variables], feeds)
            saver.save(session, str(prefix))


def resave(source, prefix, rename=str, dtype="float32"):
    """As people's renaming scripts do: no optimizer, and a graph of nothing but variables."""
    reader = tf.train.load_checkpoint(str(source))
    names = [n for n in reader.get_variable_to_shape_map() if "adam" not in n and "step" not in n]
    values = {rename(name): reader.get_tensor(name) for name in sorted(names)}
    with checkpoint(prefix, values):
        for name, value in values.items():
            tf.get_variable(name, value.shape, dtype)


def write_json(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(content), encoding="utf-8")


def write_wordpieces(folder, *, cased=False):
    """Write vocab.txt and return its size."""
    letters = string.ascii_letters if cased else string.ascii_lowercase
    words = {word for line in SENTENCES for word in (line if cased else line.lower()).split()}
    tokens = ["[PAD]", "[unused0]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *".,!?'-()東京"]
    tokens += [mark + each for mark in ("", "##") for each in letters + string.digits]
    tokens += sorted(word for word in words if len(word) > 1 and word.isascii() and word.isalpha())
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "vocab.txt").write_text("\n".join(tokens) + "\n", encoding="utf-8")
    return len(tokens)


def write_albert_pieces(folder, size=120):
    import sentencepiece

    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=(line.lower() for line in SENTENCES),
        model_writer=(model := io.BytesIO()),
        vocab_size=size,
        pad_id=0,
        unk_id=1,
        bos_id=-1,
        eos_id=-1,
        control_symbols=["[CLS]", "[SEP]", "[MASK]"],
        user_defined_symbols=list('()"-.–£€'),
        minloglevel=2,
    )
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "30k-clean.model").write_bytes(model.getvalue())
    return size


def write_byte_pairs(folder, size=320):
    from tokenizers import ByteLevelBPETokenizer

    trained = ByteLevelBPETokenizer()
    trained.train_from_iterator(SENTENCES, size - 1, show_progress=False)
    write_json(folder / "encoder.json", trained.get_vocab() | {"<|endoftext|>": size - 1})
    trained.save_model(str(folder))
    (folder / "vocab.json").unlink()
    (folder / "merges.txt").rename(folder / "vocab.bpe")
    return size
