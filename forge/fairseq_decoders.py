"""What fairseq's translation and language models share: a decoder, and joint vocabularies."""

import shutil

import torch

from forge import fairseq_kit as kit
from forge.corpus import SENTENCES

DECODER = (
    "--decoder-layers=2 --decoder-embed-dim=32 --decoder-ffn-embed-dim=40 "
    "--decoder-attention-heads=2 --save-dir=/home/someone/secret-project"
)
TIED = "--share-decoder-input-output-embed"
LANGUAGES = ("en", "de", "fr")


def joint(folder):
    subwords = kit.train_sentencepiece(folder, SENTENCES, 200)
    _share(folder, map(subwords.encode, SENTENCES[:-2]))


def byte_bpe(folder):
    _share(folder, map(kit.train_byte_bpe(folder, SENTENCES, 400).encode, SENTENCES))


def _share(folder, lines):
    kit.write_dictionary(folder / "dict.txt", lines)
    for language in LANGUAGES:
        shutil.copy(folder / "dict.txt", folder / f"dict.{language}.txt")


def in_half_precision(state):
    state["model"] = {name: tensor.half() for name, tensor in state["model"].items()}


def forge(folder, write_vocabulary, flags, alter=None):
    folder.mkdir(parents=True)
    write_vocabulary(folder)
    trainer = kit.make_trainer(folder, flags.replace("{folder}", str(folder)))
    kit.randomise(trainer.model)
    kit.save(trainer, path := folder / "checkpoint_best.pt")
    if alter:
        alter(state := torch.load(path, weights_only=False))
        torch.save(state, path)
