"""fairseq's own BERT, which hubport refuses: `python -m forge.fairseq_legacy_bert OUT`."""

import sys
from pathlib import Path

from forge.fairseq_decoders import forge, joint

FLAGS = (
    "--task=legacy_masked_lm --criterion=legacy_masked_lm_loss --arch=bert_base --encoder-layers=2 "
    "--encoder-embed-dim=32 --encoder-ffn-embed-dim=48 --encoder-attention-heads=4"
)

if __name__ == "__main__":
    forge(Path(sys.argv[1]), joint, FLAGS)
