"""Tiny HuBERT checkpoints, a folder each: `python -m forge.fairseq_hubert OUT`."""

import sys
from pathlib import Path

from forge.fairseq_speech import BASE, LARGE, make, tuned

PHONES = ["aa", "b", "ch", "d", "eh", "ŋ", "sil"]


def with_w2v_args(state, trainer):
    """As the released models have them. HuBERT's task in 0.12 does not pass them on."""
    from omegaconf import OmegaConf

    nested = OmegaConf.to_container(trainer.model.cfg.w2v_args, enum_to_str=True)
    state["cfg"]["model"]["w2v_args"] = OmegaConf.create(nested)


def main(out):
    large = {"normalize": True}
    make(out / "hubert-base", "hubert", BASE)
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
