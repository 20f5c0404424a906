"""Small files of each TensorFlow format, with what TensorFlow's own reader finds in them."""

import pickle
import sys
from pathlib import Path

import ml_dtypes
import numpy as np

from hubport.reference.runtimes import TENSORFLOW
from hubport.reference.workers.tensorflow.setup import import_tensorflow

sys.path.insert(0, str(TENSORFLOW.install()))
tf = import_tensorflow()
v1 = tf.compat.v1

RANDOM = np.random.default_rng(0)
DTYPES = ["float32", "float64", "float16", ml_dtypes.bfloat16, "int8", "int32", "int64", "bool"]


def values(*shape, dtype="float32"):
    return np.asarray(RANDOM.normal(0, 9, shape)).astype(dtype)


def every_dtype():
    return {np.dtype(dtype).name: values(5, 3, dtype=dtype) for dtype in DTYPES}


def plain():
    for name, array in every_dtype().items():
        v1.Variable(array, name=name)
    v1.Variable(values(), name="scalar")
    v1.Variable(values(0, 4), name="empty")
    v1.Variable("naïve " * 40, name="text")
    v1.Variable(["a", "b"], name="texts")


def sharded():
    for number in range(2):
        with tf.device(f"/cpu:{number}"):
            v1.Variable(values(6, 2), name=f"on_{number}")


def partitioned():
    # Slices start at numbers that take one, two and three bytes in their keys.
    for name, shape, parts in [
        ("rows", (20_000, 2), [3, 1]),
        ("columns", (4, 200), [1, 3]),
        ("whole", (4, 2), [1, 1]),
    ]:
        v1.get_variable(name, shape, partitioner=lambda shape, dtype, parts=parts: parts)


def save_bundle(out, define):
    (out / define.__name__).mkdir()
    with tf.Graph().as_default():
        define()
        with v1.Session(config=v1.ConfigProto(device_count={"CPU": 2})) as session:
            session.run(v1.global_variables_initializer())
            saver = v1.train.Saver(sharded=define is sharded)
            return saver.save(session, str(out / define.__name__ / "model.ckpt"), global_step=7)


def save_long_index(out):
    """More entries than one block of the index holds."""
    names = [f"{number}/{'long' * 100}" for number in range(1000)]
    prefix = str(out / "long/model.ckpt-7")
    tensors = [values(2) for _ in names]
    tf.raw_ops.SaveV2(
        prefix=prefix, tensor_names=names, shape_and_slices=[""] * len(names), tensors=tensors
    )
    return prefix


def save_graph(out):
    constants = every_dtype() | {
        f"scalar_{name}": array[0, 0] for name, array in every_dtype().items()
    }
    with tf.Graph().as_default():
        made = {name: tf.constant(array, name=name) for name, array in constants.items()}
        made["padded"] = v1.constant([1.0, 2.0], shape=(2, 2), name="padded")
        made["words"] = tf.constant(["a", "bc"], name="words")
        given = v1.placeholder(tf.float32, (None, 3), name="given")
        with tf.control_dependencies([made["padded"]]):
            product = tf.matmul(given, made["float32"], transpose_b=True, name="product")
        tf.squeeze(product[None, None], [0, 1], name="squeezed")
        v1.train.export_meta_graph(str(out / "graph.meta"))
        with v1.Session() as session:
            return session.run(made)


def save_model(out):
    module = tf.Module()
    module.scale = tf.Variable(values(3), name="layer/scale")
    module.apply = tf.function(lambda x: tf.tanh(x * module.scale), [tf.TensorSpec([3])])
    tf.saved_model.save(module, str(out / "saved"))


def main(out):
    out.mkdir(parents=True)
    prefixes = [save_bundle(out, define) for define in (plain, sharded, partitioned)]
    found = {"graph": save_graph(out)}
    for prefix in [*prefixes, save_long_index(out)]:
        reader = tf.train.load_checkpoint(prefix)
        names = reader.get_variable_to_shape_map()
        found[Path(prefix).parent.name] = {name: reader.get_tensor(name) for name in names}
    (out / "found.pickle").write_bytes(pickle.dumps(found))
    save_model(out)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
