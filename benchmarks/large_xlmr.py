"""An XLM-R with ten times the weights of the base model, drawn at random and saved by fairseq.

python -m benchmarks.large_xlmr OUT
"""

import sys
from pathlib import Path

from benchmarks.save_as_fairseq import write_xlmr_vocabulary
from forge import fairseq_kit as kit
from hubport.reference.workers.fairseq.setup import remove_fast_path

FLAGS = (
    "--task=masked_lm --criterion=masked_lm --arch=roberta --tokens-per-sample=512 "
    "--encoder-layers=27 --encoder-embed-dim=2560 --encoder-ffn-embed-dim=10240 "
    "--encoder-attention-heads=32"
)

if __name__ == "__main__":
    (out := Path(sys.argv[1])).mkdir(parents=True)
    write_xlmr_vocabulary("FacebookAI/xlm-roberta-base", out)
    remove_fast_path()  # its copies of the layers would not fit in memory
    trainer = kit.make_trainer(out, FLAGS, no_save_optimizer_state=True)
    kit.save(trainer, out / "model.pt")
