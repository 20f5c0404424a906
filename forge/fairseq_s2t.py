"""Tiny S2T checkpoints, a folder each: `python -m forge.fairseq_s2t OUT`."""

import sys
from pathlib import Path

from forge.fairseq_speech_to_text import make

S2T = (
    "--arch=s2t_transformer_s --encoder-layers=3 --encoder-embed-dim=32 --conv-channels=24 "
    "--encoder-ffn-embed-dim=48"
)
NORMALISED = {"transforms": {"*": ["utterance_cmvn"], "_train": ["utterance_cmvn", "specaugment"]}}


def main(out):
    make(out / "recogniser", f"{S2T} --share-decoder-input-output-embed", NORMALISED)
    data = {**NORMALISED, "utterance_cmvn": {"norm_vars": False}, "input_feat_per_channel": 40}
    flags = f"{S2T} --conv-kernel-sizes=3,5,3 --activation-fn=gelu --no-scale-embedding"
    make(out / "multilingual", flags, data, languages=["de", "fr"], ctc_weight=0.3)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
