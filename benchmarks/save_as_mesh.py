"""Has Mesh TensorFlow save the weights of a T5 1.0 from the Hub, with its operative config.

python -m benchmarks.save_as_mesh SNAPSHOT OUT
"""

import json
import re
import shutil
import sys
from pathlib import Path

from forge import tf1_t5 as forge

# isort: split
from safetensors.numpy import load_file

RENAMES = {
    r"\.weight$": "",
    r"^shared$": "shared.embedding",
    r"(block|layer)\.(\d+)": lambda match: f"{match[1]}_{int(match[2]):03}",
    r"layer_norm$": "layer_norm.scale",
    r"\.(w[io])$": r".\1.kernel",
    r"\.": "/",
}


def in_mesh(name):
    for pattern, replacement in RENAMES.items():
        name = re.sub(pattern, replacement, name)
    return name


def main(snapshot, out):
    config = json.loads((snapshot / "config.json").read_text())
    forge.configure(
        forge.VERSION_1_0,
        f"make_layer_stack.num_layers = {config['num_layers']}",
        f"Unitransformer.d_model = {config['d_model']}",
        f"SelfAttention.num_heads = {config['num_heads']}",
        f"SelfAttention.key_value_size = {config['d_kv']}",
        f"DenseReluDense.hidden_size = {config['d_ff']}",
    )
    values = {
        in_mesh(name): value if name == "shared.weight" else value.T
        for name, value in load_file(snapshot / "model.safetensors").items()
    }
    out.mkdir(parents=True)
    further = "run.sequence_length = {'inputs': 512, 'targets': 512}\n"
    further += "SentencePieceVocabulary.extra_ids = 100"
    # The Hub's float32 values come from bfloat16 masters, as Google released them.
    forge.save(out, config["vocab_size"], values, forge.tf.bfloat16, further)
    shutil.copyfile(snapshot / "spiece.model", out / "sentencepiece.model")


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
