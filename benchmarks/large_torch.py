"""A ColBERT, or a bundle, of 1.2 billion parameters in float16, drawn at random.

python -m benchmarks.large_torch colbert|bundle OUT

The bundle is proved with `--class benchmarks.large_torch:Encoder --inputs
benchmarks.large_torch:inputs`.
"""

import json
import sys
from pathlib import Path

import torch
from torch import nn

WORDS, WIDTH, HEADS, LAYERS = 30522, 2048, 16, 23


class Encoder(nn.Module):
    def __init__(self, width, layers):
        super().__init__()
        self.embed = nn.Embedding(WORDS, width)
        layer = nn.TransformerEncoderLayer(width, HEADS, 4 * width, batch_first=True)
        self.encoder = nn.TransformerEncoder(layer, layers)

    def forward(self, ids):
        return self.encoder(self.embed(ids))


def inputs():
    return torch.randint(WORDS, (4, 64))


def save_bundle(out):
    arguments = {"width": WIDTH, "layers": LAYERS}
    state = Encoder(**arguments).half().state_dict()
    torch.save({"init_kwargs": arguments, "model_state_dict": state}, out / "model.pt")


def save_colbert(out):
    """As colbert-ai saves one: BERT under its prefix, with the projection beside it."""
    from safetensors.torch import save_file
    from transformers import AutoTokenizer, BertConfig, BertModel

    sizes = {"hidden_size": WIDTH, "intermediate_size": 4 * WIDTH, "num_hidden_layers": LAYERS}
    config = BertConfig(architectures=["HF_ColBERT"], num_attention_heads=HEADS, **sizes)
    parts = {"bert": BertModel(config), "linear": nn.Linear(WIDTH, 128, bias=False)}
    save_file(nn.ModuleDict(parts).half().state_dict(), out / "model.safetensors", {"format": "pt"})
    config.save_pretrained(out)
    AutoTokenizer.from_pretrained("google-bert/bert-base-uncased").save_pretrained(out)
    options = {"dim": 128, "query_maxlen": 32, "doc_maxlen": 180, "mask_punctuation": True}
    (out / "artifact.metadata").write_text(json.dumps(options))


if __name__ == "__main__":
    kind, out = sys.argv[1], Path(sys.argv[2])
    out.mkdir(parents=True)
    {"bundle": save_bundle, "colbert": save_colbert}[kind](out)
