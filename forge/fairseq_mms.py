"""Tiny checkpoints in the layout of MMS, a folder each: `python -m forge.fairseq_mms OUT`.

fairseq 0.12.2 has no adapters. It saves the rest, and they are added as later versions store them.
"""

import sys
from functools import partial
from pathlib import Path

from forge import fairseq_kit as kit
from forge.fairseq_speech import LARGE, make, noise, tuned

WIDTH, NARROW = 32, 8
ALPHABETS = {"cmn-script_simplified": "|的一是不了", "eng": "|etaoinsh", "rus": "|оеаинтсрвлкм"}
SHAPES = {"W_a": (NARROW, WIDTH), "b_a": (NARROW,), "W_b": (WIDTH, NARROW), "b_b": (WIDTH,)}
SHAPES |= {"ln_W": (WIDTH,), "ln_b": (WIDTH,)}


def adapters(layers, count):
    return {
        f"w2v_encoder.w2v_model.encoder.layers.{n}.adapter_layer.{name}": noise(
            count, *shape, mean=float(name == "ln_W")
        )
        for n in layers
        for name, shape in SHAPES.items()
    }


def language(letters):
    dictionary = kit.fairseq.data.Dictionary()
    for letter in letters:
        dictionary.add_symbol(letter)
    head = {"weight": noise(len(dictionary), WIDTH), "bias": noise(len(dictionary))}
    weights = adapters(range(2), 1) | {f"w2v_encoder.proj.{n}": each for n, each in head.items()}
    return {"model": weights, "task_state": {"target_dictionary": dictionary}}


def with_adapters(state, _, layers=range(2), count=1, **options):
    state["model"] |= adapters(layers, count)
    state["cfg"]["model"] |= {
        "layer_type": "trf_adp",
        "adp_num": count,
        "adp_dim": NARROW,
        **options,
    }


def with_languages(state, trainer):
    with_adapters(state, trainer)
    state["adapter"] = {name: language(letters) for name, letters in ALPHABETS.items()}


def main(out):
    make(out / "pretrained", "wav2vec2", LARGE, normalize=True)
    for name, rewrite in {
        "languages": with_languages,
        "stacked": partial(with_adapters, layers=[1], count=3, adp_trf_idx="1:2"),
        "gelu": partial(with_adapters, adp_act_fn="gelu"),
    }.items():
        make(out / name, "wav2vec_ctc", tuned(out / "pretrained"), rewrite=rewrite, normalize=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
