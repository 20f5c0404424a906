"""The folders of tiny RoBERTa runs with a moving average: `python -m forge.fairseq_run OUT`."""

import shutil
import sys
from pathlib import Path

import torch

from forge import fairseq_kit as kit
from forge.fairseq_roberta import MASKED_LM, unigram


def make(folder, flags, epochs):
    """Noise stands in for the gradients."""
    folder.mkdir(parents=True)
    unigram(folder, folder / "dict.txt")
    trainer = kit.make_trainer(folder, f"{MASKED_LM} --store-ema --ema-decay=0.6 {flags}")
    kit.randomise(trainer.model)
    for epoch in range(1, epochs + 1):
        average = trainer.ema  # made on first use, as a copy of the model
        for parameter in trainer.model.parameters():
            parameter.data += 0.03 * torch.randn_like(parameter)
        trainer.set_num_updates(100 * epoch)
        average.step(trainer.model)
        trainer.consolidate_optimizer()
        path = folder.absolute() / f"checkpoint{epoch}.pt"
        trainer.save_checkpoint(str(path), {"train_iterator": {"epoch": epoch}})


def main(out):
    make(run := out / "run", "--seed=1", epochs=3)
    shutil.copy(run / "checkpoint2.pt", run / "checkpoint_best.pt")
    shutil.copy(run / "checkpoint3.pt", run / "checkpoint_last.pt")
    make(out / "other-seed", "--seed=2", epochs=2)
    make(out / "half", "--fp16 --fp16-no-flatten-grads --ema-fp32", epochs=1)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
