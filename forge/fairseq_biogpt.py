"""A tiny model with BioGPT's options: `python -m forge.fairseq_biogpt OUT`."""

import sys
from pathlib import Path

from forge.fairseq_decoders import DECODER, TIED, forge, joint

FLAGS = (
    f"--task=language_modeling --arch=transformer_lm_gpt2_small {DECODER} {TIED} "
    "--decoder-input-dim=32 --decoder-output-dim=32 --decoder-learned-pos --tokens-per-sample=96 "
    "--dropout=0.2 --attention-dropout=0.3"
)

if __name__ == "__main__":
    forge(Path(sys.argv[1]), joint, FLAGS)
