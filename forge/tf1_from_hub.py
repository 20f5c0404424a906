"""Saves a BERT from the Hub as a pretraining checkpoint, by Google's own code.

python -m forge.tf1_from_hub google-bert/bert-base-uncased OUT
"""

import shutil
import sys
from pathlib import Path

from huggingface_hub import hf_hub_download
from safetensors.numpy import load_file

from forge import tf1_kit as kit
from forge.tf1_bert import pretraining

NAMES = {
    "layer.": "layer_",
    "_embeddings.weight": "_embeddings",
    "predictions.bias": "predictions.output_bias",
    "seq_relationship.weight": "seq_relationship.output_weights",
    "seq_relationship.bias": "seq_relationship.output_bias",
    "LayerNorm.weight": "LayerNorm.gamma",
    "LayerNorm.bias": "LayerNorm.beta",
    ".weight": ".kernel",
    ".": "/",
}


def google_weights(repo):
    weights = {}
    for name, tensor in load_file(hf_hub_download(repo, "model.safetensors")).items():
        for theirs, googles in NAMES.items():
            name = name.replace(theirs, googles)
        weights[name] = tensor.T if name.endswith("kernel") else tensor
    return weights


def main(repo, out):
    out.mkdir(parents=True)
    shutil.copy(hf_hub_download(repo, "vocab.txt"), out / "vocab.txt")
    path = shutil.copy(hf_hub_download(repo, "config.json"), out / "bert_config.json")
    config = kit.modeling.BertConfig.from_json_file(str(path))
    config.hidden_act = kit.erf_gelu  # as in the code of 2018, which trained it
    with kit.checkpoint(out / "bert_model.ckpt", google_weights(repo)):
        pretraining(config, batch=8, length=128)


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
