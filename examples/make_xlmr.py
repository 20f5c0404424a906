"""Trains the toy XLM-R in examples/xlmr with the real fairseq: `python -m examples.make_xlmr`."""

import contextlib
import shutil
from pathlib import Path

import torch

from forge import fairseq_kit as kit
from forge.corpus import FACTS, SENTENCES

STEPS = 1000
FLAGS = (
    "--task=masked_lm --criterion=masked_lm --arch=roberta --tokens-per-sample=64 --lr=0.002 "
    "--encoder-layers=2 --encoder-embed-dim=48 --encoder-ffn-embed-dim=96 "
    "--encoder-attention-heads=4 --dropout=0 --attention-dropout=0 --no-save-optimizer-state"
)


def masked_batch(tokens, task):
    pad = task.dictionary.pad()
    hidden = (torch.rand(tokens.shape) < 0.15) & (tokens >= task.dictionary.nspecial)
    return {
        "net_input": {"src_tokens": tokens.masked_fill(hidden, task.mask_idx)},
        "target": tokens.masked_fill(~hidden, pad),
        "ntokens": int((tokens != pad).sum()),
        "nsentences": len(tokens),
    }


def train(folder):
    subwords = kit.train_sentencepiece(folder, FACTS * 20 + SENTENCES, 330, "bpe")
    kit.write_dictionary(folder / "dict.txt", map(subwords.encode, SENTENCES))
    trainer = kit.make_trainer(folder, FLAGS)
    dictionary = trainer.task.dictionary
    lines = [dictionary.encode_line(f"<s> {subwords.encode(fact)}").long() for fact in FACTS]
    tokens = kit.fairseq.data.data_utils.collate_tokens(lines, dictionary.pad())
    for _ in range(STEPS):
        trainer.train_step([masked_batch(tokens, trainer.task)])
    kit.save(trainer, folder / "model.pt")


if __name__ == "__main__":
    example = Path(__file__).with_name("xlmr")
    shutil.rmtree(example, ignore_errors=True)
    example.mkdir()
    with contextlib.chdir(example):  # so that the checkpoint records no path of its maker
        train(Path())
