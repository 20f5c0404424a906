"""A RoBERTa with sinusoids as wide as a real model's: `python -m forge.fairseq_wide OUT`."""

import sys
from pathlib import Path

from forge.fairseq_roberta import MASKED_LM, make

if __name__ == "__main__":
    sizes = "--encoder-embed-dim=512 --encoder-layers=1 --tokens-per-sample=512"
    make(Path(sys.argv[1]), f"{MASKED_LM} {sizes}", encoder_learned_pos=False)
