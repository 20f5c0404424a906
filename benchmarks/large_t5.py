"""A T5 of the size of T5-3B in bfloat16, drawn at random and saved by Mesh TensorFlow.

python -m benchmarks.large_t5 OUT
"""

import shutil
import sys
from pathlib import Path

from forge import tf1_t5 as forge

# isort: split
import numpy as np
from huggingface_hub import hf_hub_download

WORDS, WIDTH, HEAD_WIDTH = 32128, 1024, 128
SIZES = f"""
make_layer_stack.num_layers = 24
Unitransformer.d_model = {WIDTH}
SelfAttention.num_heads = 32
SelfAttention.key_value_size = {HEAD_WIDTH}
DenseReluDense.hidden_size = 16384
"""
FURTHER = """
run.sequence_length = {'inputs': 512, 'targets': 512}
SentencePieceVocabulary.extra_ids = 100
"""


def drawn(random, name, shape):
    """At the scales that T5 starts training with. Its queries make up for unscaled attention."""
    if len(shape) == 1:
        return np.ones(shape)
    inputs = (
        1 if name == "shared/embedding" else shape[0] * (HEAD_WIDTH if name[-2:] == "/q" else 1)
    )
    return random.standard_normal(shape, np.float32) / np.float32(inputs**0.5)


if __name__ == "__main__":
    (out := Path(sys.argv[1])).mkdir(parents=True)
    forge.configure(forge.VERSION_1_0, SIZES)
    random, narrow = np.random.default_rng(0), forge.tf.bfloat16
    with forge.tf.Graph().as_default():
        forge.logits_of(mesh := forge.mtf.Mesh(forge.mtf.Graph(), "mesh"), WORDS)
        shapes = {each.name: each.shape.to_integer_list for each in mesh.graph.trainable_variables}
    values = {
        n: drawn(random, n, shape).astype(narrow.as_numpy_dtype) for n, shape in shapes.items()
    }
    forge.save(out, WORDS, values, narrow, FURTHER)
    shutil.copyfile(
        hf_hub_download("google-t5/t5-small", "spiece.model"), out / "sentencepiece.model"
    )
