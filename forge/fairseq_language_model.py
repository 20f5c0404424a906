"""Tiny language models, a folder each: `python -m forge.fairseq_language_model OUT`."""

import sys
from pathlib import Path

from forge.fairseq_decoders import DECODER, TIED, byte_bpe, forge, in_half_precision, joint

LANGUAGE_MODEL = (
    f"--task=language_modeling --arch=transformer_lm --tokens-per-sample=64 {DECODER} "
    "--decoder-input-dim=32 --decoder-output-dim=32"
)
PRE_NORM_LM = f"{LANGUAGE_MODEL} --decoder-normalize-before"
CHECKPOINTS = {
    "xglm": (joint, f"{PRE_NORM_LM} {TIED}"),
    "opt-post-norm": (joint, LANGUAGE_MODEL),
    "opt": (byte_bpe, f"{PRE_NORM_LM} --decoder-learned-pos --no-scale-embedding --add-bos-token"),
    "opt-projected": (
        joint,
        f"{PRE_NORM_LM} --decoder-input-dim=24 --decoder-output-dim=24 --no-decoder-final-norm "
        "--share-decoder-input-output-embed",
        in_half_precision,
    ),
    "adaptive": (
        joint,
        f"{LANGUAGE_MODEL} --adaptive-input --adaptive-input-cutoff=20 "
        "--adaptive-softmax-cutoff=20",
    ),
}


if __name__ == "__main__":
    for name, arguments in CHECKPOINTS.items():
        forge(Path(sys.argv[1], name), *arguments)
