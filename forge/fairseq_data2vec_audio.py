"""Tiny data2vec audio checkpoints, a folder each: `python -m forge.fairseq_data2vec_audio OUT`."""

import sys
from pathlib import Path

from forge.fairseq_speech import BASE, make, tuned
from hubport.reference.workers.fairseq.setup import import_example

DATA2VEC = BASE | {
    "extractor_mode": "layer_norm",
    "pos_conv_depth": 3,
    # As wide as the layers, where wav2vec 2.0 would have no projection.
    "conv_feature_layers": "[(16,10,5)] + [(16,3,2)] * 4 + [(32,2,2)] * 2",
}


def with_teacher(state, trainer):
    """The first update makes it."""
    trainer.model.set_num_updates(1)
    state["model"] = trainer.model.state_dict()


def main(out):
    import_example("data2vec", "data2vec_audio")
    make(out / "pretrained", "data2vec_audio", DATA2VEC, rewrite=with_teacher, normalize=True)
    make(out / "ctc", "wav2vec_ctc", tuned(out / "pretrained"), normalize=True)
    make(out / "pre-norm", "data2vec_audio", BASE | {"layer_norm_first": True})


if __name__ == "__main__":
    main(Path(sys.argv[1]))
