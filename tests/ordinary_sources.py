"""A source of each origin, and the states in which people keep theirs."""

import codecs
import hashlib
import json
import os
import shutil
from fnmatch import fnmatch

import torch
from transformers import BertConfig, BertModel

ROBERTA = "fairseq_roberta"
SUBWORDS = "fairseq_subwords"
COLBERT = "colbert_models"
WORDS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *"abcdefghij.", "the", "##e", "##s"]

FORGED = {
    "roberta": (ROBERTA, "classifier", "input0/dict.txt"),
    "words": (ROBERTA, "words", "dict.txt"),
    "fastbpe": (SUBWORDS, "fastbpe", "dict.txt"),
    "subword-nmt": (SUBWORDS, "named", "dict.txt"),
    "translation": ("fairseq_translation", "tags-for-eos", "dict.de.txt"),
    "language-model": ("fairseq_language_model", "xglm", "dict.txt"),
    "speech": ("fairseq_wav2vec2", "version-0.10-ctc", "dict.ltr.txt"),
    "tf1-bert": ("tf1_bert", "bert", "vocab.txt"),
    "tf1-gpt2": ("tf1_gpt2", "gpt2", "encoder.json"),
    "saved-model": ("tensorflow_objects", "hub-legacy", "assets/cased_vocab.txt"),
    "keras": ("keras_dozen", "bert", "vocab.txt"),
    "colbert": (COLBERT, "bert", "vocab.txt"),
    "colbert-bpe": (COLBERT, "roberta", "vocab.json"),
}
VOCABULARIES = {name: file for name, (_, _, file) in FORGED.items()} | {"pytorch": "vocab.txt"}

HABITS = {
    "crlf": lambda content: content.replace(b"\n", b"\r\n"),
    "bom": lambda content: codecs.BOM_UTF8 + content,
    "blank lines": lambda content: content.rstrip(b"\n") + b"\n\n \t\n",
    "no final newline": lambda content: content.rstrip(b"\n"),
    "utf-16": lambda content: content.decode().replace("\n", "\r\n").encode("utf-16"),
}
_TEXT_FILES = ("*.txt", "*.json", "*.bpe", "*.codes", "merges", "artifact.metadata")


def make_source(forged, origin, folder):
    if origin == "pytorch":
        _save_bert(folder)
    else:
        module, name, _ = FORGED[origin]
        shutil.copytree(forged(module) / name, folder)
    if origin in ("keras", "pytorch"):
        write_lines(folder / "vocab.txt", WORDS)
        (folder / "tokenizer_config.json").write_text('{\n"do_lower_case": true\n}\n')
    if origin.startswith("colbert"):
        (folder / "tokenizer.json").unlink()  # or the vocabulary beside it would not be read
    return folder


def _save_bert(folder):
    torch.manual_seed(0)
    sizes = {"hidden_size": 16, "intermediate_size": 24, "max_position_embeddings": 48}
    config = BertConfig(vocab_size=24, num_hidden_layers=1, num_attention_heads=2, **sizes)
    model = BertModel(config)
    for parameter in model.parameters():
        parameter.data.normal_(std=0.4)
    model.save_pretrained(folder, max_shard_size="8KB")


def read_lines(path):
    return path.read_bytes().decode().split("\n")[:-1]


def write_lines(path, lines):
    path.write_bytes("".join(f"{line}\n" for line in lines).encode())


def files_in(folder):
    return sorted(path for path in folder.rglob("*") if path.is_file())


def resave(folder, *habits):
    for path in files_in(folder):
        if any(fnmatch(path.name, pattern) for pattern in _TEXT_FILES):
            for habit in habits:
                path.write_bytes(HABITS[habit](path.read_bytes()))
    return folder


def lengthen(path, count=200):
    if path.suffix == ".json":
        ids = json.loads(path.read_bytes())
        path.write_text(json.dumps(ids | {f"more{n}": len(ids) + n for n in range(count)}))
    else:
        suffix = " 1" if "dict" in path.name else ""
        write_lines(path, [*read_lines(path), *(f"more{n}{suffix}" for n in range(count))])


def as_hub_cache(source, cache):
    """Links to blobs that are named by their hashes, and nothing that may be written to."""
    snapshot = cache / "snapshots/main"
    (cache / "blobs").mkdir(parents=True)
    for path in files_in(source):
        blob = cache / "blobs" / hashlib.sha256(path.read_bytes()).hexdigest()
        shutil.copyfile(path, blob)
        link = snapshot / path.relative_to(source)
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(os.path.relpath(blob, link.parent))
    for path in cache.rglob("*"):
        path.chmod(0o555 if path.is_dir() else 0o444)
    return snapshot
