"""Tiny wav2vec 2.0 conformers, a folder each: `python -m forge.fairseq_conformer OUT`."""

import sys
from pathlib import Path

from forge.fairseq_speech import BASE, LARGE, QUANTISER, make, tuned

CONFORMER = {"layer_type": "conformer", "attn_type": "espnet", "depthwise_conv_kernel_size": 7}


def main(out):
    for positions in ("rope", "rel_pos"):
        options = LARGE | QUANTISER | CONFORMER | {"pos_enc_type": positions, "max_positions": 50}
        make(out / positions, "wav2vec2", options, normalize=True)
    make(out / "rel_pos-ctc", "wav2vec_ctc", tuned(out / "rel_pos", dropout=0.2), normalize=True)
    make(out / "post-norm", "wav2vec2", BASE | CONFORMER | {"pos_enc_type": "abs"})


if __name__ == "__main__":
    main(Path(sys.argv[1]))
