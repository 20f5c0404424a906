"""Tiny HuBERT checkpoints, a folder each: `python -m forge.fairseq_hubert OUT`."""

import sys
from pathlib import Path

import torch

from forge.fairseq_speech import BASE, LARGE, make, noise, tuned

PHONES = ["aa", "b", "ch", "d", "eh", "ŋ", "sil"]


def with_w2v_args(state, trainer):
    """As the released models have them. HuBERT's task in 0.12 does not pass them on."""
    from omegaconf import OmegaConf

    nested = OmegaConf.to_container(trainer.model.cfg.w2v_args, enum_to_str=True)
    state["cfg"]["model"]["w2v_args"] = OmegaConf.create(nested)


def with_batch_norm(state, _):
    """As fairseq saves conv_pos_batch_norm, which came after 0.12.2."""
    weights, scope = state["model"], "encoder.pos_conv"
    _, kernel, bias = (weights.pop(f"{scope}.0.{n}") for n in ("weight_g", "weight_v", "bias"))
    norm = {"weight": noise(32, mean=1), "bias": noise(32), "num_batches_tracked": torch.tensor(9)}
    norm |= {"running_mean": noise(32), "running_var": noise(32, mean=1)}
    weights |= {f"{scope}.0.{name}": tensor for name, tensor in norm.items()}
    weights |= {f"{scope}.1.weight": kernel, f"{scope}.1.bias": bias}
    state["cfg"]["model"]["conv_pos_batch_norm"] = True


def main(out):
    large = {"normalize": True}
    make(out / "hubert-base", "hubert", BASE)
    make(out / "hubert-batch-norm", "hubert", BASE, rewrite=with_batch_norm)
    make(out / "hubert-large", "hubert", LARGE, **large)
    make(
        out / "hubert-ctc",
        "hubert_ctc",
        tuned(out / "hubert-large"),
        rewrite=with_w2v_args,
        **large,
    )
    make(
        out / "hubert-phones",
        "hubert_ctc",
        tuned(out / "hubert-base"),
        symbols=PHONES,
        post_process="none",
    )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
