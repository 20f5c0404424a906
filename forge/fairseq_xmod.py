"""Tiny X-MOD checkpoints, a folder each: `python -m forge.fairseq_xmod OUT`."""

import sys
from pathlib import Path

from forge import fairseq_kit as kit
from forge.fairseq_roberta import SHAPE, unigram

FLAGS = f"--task=multilingual_masked_lm --criterion=masked_lm --tokens-per-sample=64 {SHAPE}"


def make(folder, architecture, languages):
    folder.mkdir(parents=True)
    unigram(folder, folder / "dict.txt")
    trainer = kit.make_trainer(folder, f"{FLAGS} --arch={architecture}", languages=languages)
    kit.randomise(trainer.model)
    kit.save(trainer, folder / "model.pt")


if __name__ == "__main__":
    many = ["vi_VN", "en_XX", *(f"x{n}_XX" for n in range(8)), "de_DE"]
    make(Path(sys.argv[1], "base"), "xmod_base", many)
    make(Path(sys.argv[1], "pre-norm"), "xmod_large_prenorm", ["fr_XX", "de_DE"])
