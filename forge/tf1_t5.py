"""Tiny T5s that Mesh TensorFlow builds, runs and saves: `python -m forge.tf1_t5 OUT`."""

import sys
from pathlib import Path

from forge.corpus import SENTENCES
from hubport.reference.runtimes import MESH_TENSORFLOW, TENSORFLOW

sys.path.insert(0, str(TENSORFLOW.install()))
sys.path.insert(0, str(MESH_TENSORFLOW.install()))

import numpy as np
import sentencepiece

from hubport.reference.workers.tensorflow.mesh import imported, mtf, run, tf, transformer

# isort: split
import gin

INPUTS = np.array([[9, 30, 100, 7, 201, 55, 1], [80, 4, 1, 0, 0, 0, 0]])
TARGETS = np.array([[17, 5, 160, 44, 1], [3, 90, 12, 70, 1]])
STACKS = """
encoder/make_layer_stack.layers = [@SelfAttention, @DenseReluDense]
decoder/make_layer_stack.layers = [@SelfAttention, @EncDecAttention, @DenseReluDense]
SelfAttention.relative_attention_type = 'bias_shared'
SelfAttention.dropout_rate = %dropout_rate
DenseReluDense.dropout_rate = %dropout_rate
Unitransformer.positional_embedding = False
Unitransformer.max_length = 512
"""
VERSION_1_0 = """
dropout_rate = 0.1
LayerStack.dropout_rate = %dropout_rate
LayerStack.norm_epsilon = 1e-6
Unitransformer.shared_embedding_and_softmax_weights = True
"""
VERSION_1_1 = """
dropout_rate = 0.0
LayerStack.sublayers_initial = [@sublayer_dropout]
LayerStack.sublayers_final = [@sublayer_rms_norm, @sublayer_dropout]
LayerStack.sublayers_per_layer = [
    @sublayer_rms_norm, @sublayer_call_layer, @sublayer_dropout, @sublayer_residual]
DenseReluDense.activation = ['gelu', 'linear']
"""
TINY = """
make_layer_stack.num_layers = 1
Unitransformer.d_model = 16
SelfAttention.num_heads = 3
SelfAttention.key_value_size = 4
DenseReluDense.hidden_size = 24
AdafactorOptimizer.min_dim_size_to_factor = 16
"""


def configure(*bindings):
    gin.clear_config()
    gin.parse_config("\n".join([STACKS, *bindings]))


def logits_of(mesh, size, **options):
    model = transformer.make_bitransformer(input_vocab_size=size, output_vocab_size=size)
    inputs, targets = imported(mesh, INPUTS), imported(mesh, TARGETS)
    return model.call_simple(inputs, targets, compute_loss=False, **options)[0]


def save(folder, size, values, dtype, further):
    """With Adafactor's slots, and the operative config of training, which ends in `further`."""
    with tf.Graph().as_default(), tf.Session() as session:
        mesh = mtf.Mesh(mtf.Graph(), "mesh")
        logits_of(mesh, size, variable_dtype=mtf.VariableDType(dtype, tf.float32, tf.float32))
        weights, step = list(mesh.graph.trainable_variables), tf.train.create_global_step()
        stand_ins = [each.value for each in weights]  # the slots need only a gradient's shape
        mtf.optimize.AdafactorOptimizer().apply_grads(stand_ins, weights)
        feeds = {each.get_master().initializer.inputs[1]: values[each.name] for each in weights}
        session.run(tf.global_variables_initializer(), feeds)
        saver = tf.train.Saver(save_relative_paths=True)
        saver.save(session, str(folder / "model.ckpt"), step, write_meta_graph=False)
    (folder / "operative_config.gin").write_text(f"{gin.operative_config_str()}\n{further}\n")


def write_pieces(folder, **options):
    with (folder / "sentencepiece.model").open("wb") as file:
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter(SENTENCES),
            model_writer=file,
            **{"pad_id": 0, "eos_id": 1, "unk_id": 2, "bos_id": -1, "minloglevel": 2, **options},
        )


def make(folder, size, *bindings, dtype=tf.bfloat16, further="", **pieces):
    """`size` counts the ids with the sentinels. The logits go beside the folder."""
    folder.mkdir(parents=True)
    random, values = np.random.default_rng(0), {}

    def draw(name, shape):
        value = random.normal(name.endswith("scale"), 1 if "embedding" in name else 0.3, shape)
        values[name] = value.astype(dtype.as_numpy_dtype)
        return values[name].astype(np.float32)

    configure(TINY, *bindings)
    outputs = run(lambda mesh: {"logits": logits_of(mesh, size, mode="eval")}, draw)
    np.savez(f"{folder}.npz", input_ids=INPUTS, labels=TARGETS, **outputs)
    lengths = "run.sequence_length = {'inputs': 48, 'targets': 24}"
    save(folder, size, values, dtype, f"{lengths}\n{further}")
    if pieces:
        write_pieces(folder, **pieces)


def main(out):
    deeper = "{}/make_layer_stack.num_layers = 2".format
    stated = "SentencePieceVocabulary.extra_ids = 110"
    make(out / "t5", 260, VERSION_1_0, deeper("decoder"), further=stated, vocab_size=150)
    held = [f"▁<extra_id_{n}>" for n in (2, 1, 0)]
    make(
        out / "t5-mt5",
        400,
        VERSION_1_1,
        vocab_size=400,
        byte_fallback=True,
        user_defined_symbols=held,
    )
    make(out / "t5-byt5", 259, VERSION_1_1, deeper("encoder"), further="MIXTURE_NAME = 'byt5_mc4'")
    tied = """
Unitransformer.shared_embedding_and_softmax_weights = True
DenseReluDense.activation = ['swish', 'linear']
sublayer_rms_norm.epsilon = 0.01
"""
    make(out / "t5-gated-tied", 250, VERSION_1_1, tied, dtype=tf.float32, vocab_size=150)
    untied = """
Unitransformer.shared_embedding_and_softmax_weights = False
DenseReluDense.activation = 'gelu'
SelfAttention.combine_dims = False
SelfAttention.relative_attention_num_buckets = 16
"""
    make(out / "t5-plain-untied", 250, VERSION_1_0, untied, vocab_size=250, model_type="bpe")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
