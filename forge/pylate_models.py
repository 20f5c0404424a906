"""Tiny folders that the real PyLate saved, a folder each: `python -m forge.pylate_models OUT`.

`python -m forge.pylate_models TEXTS.json OUT.npz FOLDER...` embeds texts with each folder.
"""

import json
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch

from forge.corpus import SENTENCES
from hubport.reference.runtimes import COLBERT, PYLATE

sys.path[:0] = [str(PYLATE.install()), str(COLBERT.install())]

# Only now: the family's package imports tokenizers, which has to be the runtime's.
from hubport.families.pytorch.pylate.reference import import_pylate  # noqa: E402

pylate = import_pylate()

ROLES = {f"{role}_token": f"[{role.upper()}]" for role in ("unk", "cls", "sep", "pad", "mask")}
SIZES = {"hidden_size": 32, "intermediate_size": 40, "num_attention_heads": 4}


def modernbert(folder):
    """As in the release, runs of spaces are added tokens, and are matched in normalised text."""
    from tokenizers import AddedToken, ByteLevelBPETokenizer, processors
    from transformers import ModernBertConfig, ModernBertModel, PreTrainedTokenizerFast

    backend = ByteLevelBPETokenizer(unicode_normalizer="nfc")
    backend.train_from_iterator(SENTENCES, vocab_size=400, show_progress=False)
    backend.add_tokens([AddedToken(" " * count, normalized=True) for count in (3, 2)])
    backend.add_special_tokens([AddedToken(t, lstrip=t == "[MASK]") for t in ROLES.values()])
    ids = {f"{role}_id": backend.token_to_id(token) for role, token in ROLES.items()}
    around = [("[CLS]", ids["cls_token_id"]), ("[SEP]", ids["sep_token_id"])]
    backend.post_processor = processors.TemplateProcessing(
        "[CLS] $A [SEP]", "[CLS] $A [SEP] $B [SEP]", around
    )
    names = {"model_input_names": ["input_ids", "attention_mask"], "model_max_length": 8192}
    backend.save(str(folder / "tokenizer.json"))
    file = str(folder / "tokenizer.json")
    tokenizer = PreTrainedTokenizerFast(tokenizer_file=file, **ROLES, **names)
    ids = {key: ids[key] for key in ("cls_token_id", "sep_token_id", "pad_token_id")}
    ids |= {"bos_token_id": ids["cls_token_id"], "eos_token_id": ids["sep_token_id"]}
    config = ModernBertConfig(
        len(tokenizer), num_hidden_layers=4, local_attention=64, **SIZES, **ids
    )
    return tokenizer, ModernBertModel(config)


def bert(folder):
    from tokenizers import BertWordPieceTokenizer
    from transformers import BertConfig, BertModel, BertTokenizerFast

    backend = BertWordPieceTokenizer()
    backend.train_from_iterator(SENTENCES, vocab_size=300, show_progress=False)
    tokenizer = BertTokenizerFast(*backend.save_model(str(folder)), model_max_length=512)
    return tokenizer, BertModel(BertConfig(len(tokenizer), num_hidden_layers=2, **SIZES))


def save(out, backbone, **options):
    with TemporaryDirectory() as base:
        for part in backbone(Path(base)):
            part.save_pretrained(base)
        model = pylate.models.ColBERT(base, embedding_size=24, device="cpu", **options)
    for name, parameter in model.named_parameters():
        parameter.data.normal_(mean=float("orm.weight" in name), std=0.2)
    model.save(str(out), create_model_card=False)


def embed(texts, out, *folders):
    vectors = {}
    for folder in folders:
        model = pylate.models.ColBERT(str(folder), device="cpu")
        for side, each in zip(
            ("query", "document"), json.loads(texts.read_bytes()).values(), strict=True
        ):
            for n, rows in enumerate(model.encode(each, is_query=side == "query")):
                vectors[f"{folder.name}/{side}.{n}"] = rows
    np.savez(out, **vectors)


def main(out):
    torch.manual_seed(0)
    save(out / "modernbert", modernbert, document_length=100)
    save(out / "bert", bert, do_query_expansion=False, skiplist_words=["the", ".", "☃"])


if __name__ == "__main__":
    paths = [*map(Path, sys.argv[1:])]
    (main if len(paths) == 1 else embed)(*paths)
