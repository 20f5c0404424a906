"""Tiny wav2vec 2.0 checkpoints, a folder each: `python -m forge.fairseq_wav2vec2 OUT`."""

import argparse
import sys
from pathlib import Path

from forge.fairseq_speech import BASE, LARGE, QUANTISER, make, tuned


def flat(config):
    """The one Namespace that stood for every section before hydra."""
    sections = {name: dict(config[name] or {}) for name in ("task", "criterion", "model")}
    options = {key: value for section in sections.values() for key, value in section.items()}
    for later in ("_name", "layer_type", "required_seq_len_multiple", "crop_seq_to_multiple"):
        options.pop(later, None)
    if "latent_temp" in options:
        options["latent_temp"] = str(tuple(options["latent_temp"]))
    if "post_process" in options:
        options["remove_bpe"] = options.pop("post_process")
    if "w2v_args" in options:
        options["w2v_args"] = flat(options["w2v_args"])
    return argparse.Namespace(**options, arch=config["model"]["_name"], task="audio_pretraining")


def as_version_0_10(state, _):
    state["args"] = flat(state.pop("cfg"))
    del state["task_state"]


def in_half_precision(state, _):
    state["model"] = {name: tensor.half() for name, tensor in state["model"].items()}


def main(out):
    large = {"normalize": True}
    old = {"rewrite": as_version_0_10, "zipped": False}
    make(out / "base", "wav2vec2", BASE | QUANTISER)
    make(out / "large", "wav2vec2", LARGE | QUANTISER, **large)
    make(out / "version-0.10", "wav2vec2", BASE | QUANTISER, **old)
    unusual = {
        "conv_feature_layers": "[(16,8,4), (24,4,3)] + 2 * [(32,3,2)]",
        "conv_pos": 7,
        "activation_fn": "relu",
        "mask_prob": 0.0,
    }
    make(out / "unusual", "wav2vec2", BASE | unusual, rewrite=in_half_precision, **large)
    make(out / "glu", "wav2vec2", BASE | QUANTISER | {"target_glu": True})
    make(out / "base-ctc", "wav2vec_ctc", tuned(out / "base", blank_weight=0.7))
    make(out / "large-ctc", "wav2vec_ctc", tuned(out / "large"), **large)
    make(out / "version-0.10-ctc", "wav2vec_ctc", tuned(out / "large"), **old, **large)

    inexpressible = {"quantize_input": True, "pos_conv_depth": 2, "crop_seq_to_multiple": 2}
    make(out / "inexpressible", "wav2vec2", BASE | QUANTISER | inexpressible)
    decoder = {"decoder_embed_dim": 32, "decoder_ffn_embed_dim": 48, "decoder_layers": 1}
    make(out / "seq2seq", "wav2vec_seq2seq", tuned(out / "base", **decoder))
    first = {"conv_feature_layers": "[(16,10,5)]", "conv_aggregator_layers": "[(16,2,1)]"}
    make(out / "wav2vec-1", "wav2vec", first)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
