"""Flax folders that between them use every convention: python -m forge.flax_variants OUT"""

import sys
from pathlib import Path

from forge.corpus import SENTENCES
from forge.flax_configs import FAMILIES
from forge.flax_models import random_model, run_in_runtime, save_model

VARIANTS = {
    "llama": {"tie_word_embeddings": True},  # which Flax ignores
    "marian": {},  # positions that only PyTorch stores, and beams
    "resnet": {},  # BatchNorm statistics
    "t5": {
        "tie_word_embeddings": False,
        "feed_forward_proj": "gated-gelu",
        "num_decoder_layers": 3,
    },
}


def save_bert(out):
    """Whole, and as a large model is saved: in shards, with arrays in chunks."""
    from flax import serialization
    from tokenizers import BertWordPieceTokenizer
    from transformers import BertTokenizerFast

    (trained := BertWordPieceTokenizer()).train_from_iterator(SENTENCES, 250, show_progress=False)
    (out / "bert").mkdir(parents=True)
    tokenizer = BertTokenizerFast(*trained.save_model(str(out / "bert")), model_max_length=48)
    settings = FAMILIES["bert"][1] | {"vocab_size": len(tokenizer)}
    model = random_model("bert", "BertForMaskedLM", settings)
    model.params = model.to_bf16(model.params)
    model.save_pretrained(out / "bfloat16")
    model.params = model.to_fp32(model.params)
    tokenizer.save_pretrained(out / "bert")
    model.save_pretrained(out / "bert")
    serialization.MAX_CHUNK_SIZE = 1000
    model.save_pretrained(out / "sharded", max_shard_size="20KB")


def main(out):
    for family, changes in VARIANTS.items():
        class_name, settings = FAMILIES[family]
        save_model(out / family, family, class_name, settings | changes)
    save_bert(out)


if __name__ == "__main__":
    if sys.argv[1] == "--in-runtime":
        main(Path(sys.argv[2]))
    else:
        run_in_runtime("--in-runtime", sys.argv[1], module="flax_variants")
