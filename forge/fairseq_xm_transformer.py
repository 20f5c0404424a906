"""Tiny xm_transformer checkpoints, a folder each: `python -m forge.fairseq_xm_transformer OUT`."""

import sys
from pathlib import Path

import torch

from forge import fairseq_speech
from forge.fairseq_speech_to_text import make

MBART = (
    "--arch=xm_transformer --decoder-learned-pos --layernorm-embedding --adaptor-n-layers=2 "
    "--normalize --mask-channel-prob=0.25"
)
AUDIO = {"use_audio_input": True, "standardize_audio": True}


def with_w2v_args(folder, pretrained):
    """As the released models have them. fairseq 0.12 sets them on a copy of its options."""
    state = torch.load(folder / "model.pt", weights_only=False)
    state["cfg"]["model"].w2v_args = torch.load(pretrained, weights_only=False)["cfg"]
    torch.save(state, folder / "model.pt")


def main(out):
    fairseq_speech.make(out / "pretrained", "wav2vec2", fairseq_speech.LARGE, normalize=True)
    flags = f"{MBART} --w2v-path={(pretrained := out / 'pretrained/model.pt')}"
    tied = "--decoder-embed-dim=32 --decoder-normalize-before --share-decoder-input-output-embed"
    data = {**AUDIO, "hub": {"tgt_lang": "en", "input_type": "standardized_waveform"}}
    make(out / "mbart", f"{flags} {tied}", data, languages=["de", "en"], encoder_embed_dim=32)
    with_w2v_args(out / "mbart", pretrained)
    projected = "--decoder-embed-dim=24 --encoder-proj --adaptor-layernorm --adaptor-stride=3"
    make(out / "projected", f"{flags} {projected}", AUDIO)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
