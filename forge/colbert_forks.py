"""Tiny checkpoints of PLAID-X and ColBERT-X, and what the real PLAID-X makes of a few texts.

python -m forge.colbert_forks OUT

plaid-x/ is a folder that PLAID-X saved. colbert-x/ is a `.dnn` in the layout of ColBERT-X, which is
on no package index, with its base model's files in colbert-x/base/. PLAID-X loads those too.
"""

import dataclasses
import json
import string
import subprocess
import sys
from importlib.machinery import ModuleSpec
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest import mock

import numpy as np
import sentencepiece
import torch
from uv import find_uv_bin

from forge.corpus import FACTS, PROSE, SENTENCES
from hubport.reference.runtimes import COLBERT

PLAID_X = "plaid-x==0.3.3"
ONLY_FOR_INDEXING = ("faiss", "ir_datasets", "ir_measures", "psutil", "pandas")
TEXTS = {
    "queries": ["What is the capital of Peru?", "  Zoë's café 東京 ", " ".join(PROSE[:9])],
    "documents": [FACTS[12], "a+b=c, {x|y} (déjà vu)! ☃", "", "a<mask>b", " ".join(PROSE[:60])],
}
SIZES = {
    "hidden_size": 16,
    "intermediate_size": 24,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "max_position_embeddings": 258,
    "type_vocab_size": 1,
}


def import_plaid_x(folder):
    """It goes by the name `colbert`, so it stands in front of the runtime's colbert-ai."""
    install = [find_uv_bin(), "pip", "install", "--quiet", "--no-deps", "--python", sys.executable]
    subprocess.run([*install, "--target", folder, PLAID_X], check=True)
    sys.path[:0] = [str(folder), str(COLBERT.install())]
    # Only now: the family's package imports tokenizers, which has to be the runtime's.
    from hubport.families.pytorch.colbert.reference.setup import import_colbert

    for name in ONLY_FOR_INDEXING:
        sys.modules[name] = mock.MagicMock(__spec__=ModuleSpec(name, None))
    real = dataclasses.dataclass

    def dataclass(cls=None, **options):  # Python 3.11 wants defaults that can be hashed
        if getattr(cls, "__name__", None) == "DefaultVal":
            options["unsafe_hash"] = True
        return real(cls, **options)

    with mock.patch("dataclasses.dataclass", dataclass):
        return import_colbert()


def make_base(folder):
    """As in the real XLM-R, `▁.` is no piece."""
    import transformers

    folder.mkdir(parents=True)
    with (pieces := folder / "sentencepiece.bpe.model").open("wb") as file:
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter([*SENTENCES, "a".join(string.punctuation[:20])]),
            model_writer=file,
            vocab_size=200,
            hard_vocab_limit=False,
            minloglevel=2,
        )
    tokenizer = transformers.XLMRobertaTokenizerFast(str(pieces))
    assert tokenizer.tokenize(". a")[:2] == ["▁", "."]
    tokenizer.save_pretrained(folder)
    config = transformers.XLMRobertaConfig(vocab_size=len(tokenizer), **SIZES)
    transformers.XLMRobertaModel(config).save_pretrained(folder)


def load(colbert, path, base, **options):
    config = colbert.infra.ColBERTConfig(checkpoint=str(path), model_name=str(base), **options)
    checkpoint = colbert.modeling.checkpoint.Checkpoint(str(path), colbert_config=config)
    checkpoint.amp_manager.activated = False
    return checkpoint


def embed(checkpoint, queries, documents):
    sides = {
        "query": checkpoint.queryFromText(queries),
        "document": checkpoint.docFromText(documents, keep_dims=False),
    }
    return {f"{side}.{n}": v.numpy() for side, each in sides.items() for n, v in enumerate(each)}


def main(out, colbert):
    torch.manual_seed(0)
    make_base(base := out / "colbert-x/base")
    (base / "artifact.metadata").write_text("{}")  # or it would look for one on the Hub
    checkpoint = load(colbert, base, base, dim=12, experiment="secret-sweep")
    for key, parameter in checkpoint.named_parameters():
        torch.nn.init.normal_(parameter, mean=float("LayerNorm.weight" in key), std=0.3)
    checkpoint.colbert_config.configure(model_name="xlm-roberta-large")
    checkpoint.save(str(out / "plaid-x"))
    np.savez(out / "plaid-x.npz", **embed(load(colbert, out / "plaid-x", base), **TEXTS))

    options = {"dim": 12, "query_maxlen": 24, "doc_maxlen": 180, "similarity": "l2"}
    arguments = options | {"mask_punctuation": True, "base_model": "xlm-roberta-large"}
    saved = {"model_state_dict": checkpoint.model.state_dict(), "arguments": arguments}
    torch.save(saved, dnn := out / "colbert-x/colbert.dnn")
    # PLAID-X's own indexing script turns mask_punctuation off for such a file.
    checkpoint = load(colbert, dnn, base, mask_punctuation=False, **options)
    np.savez(out / "colbert-x.npz", **embed(checkpoint, **TEXTS))
    for name in ("model.safetensors", "artifact.metadata"):
        (base / name).unlink()
    (out / "texts.json").write_text(json.dumps(TEXTS))


if __name__ == "__main__":
    with TemporaryDirectory() as code:
        main(Path(sys.argv[1]).absolute(), import_plaid_x(code))
