"""Saves a BERT whose placeholders have misleading names, in the folder that is its argument."""

import sys
from pathlib import Path

from forge.tf1_bert import encoder, make_bert
from forge.tf1_kit import tf

NAMES = {"unused": "input_ids", "types": "input_mask", "mask": "segment_ids", "ids": "labels"}


def misnamed(config):
    given = {use: tf.placeholder(tf.int32, [None, None], name) for use, name in NAMES.items()}
    encoder(config, given, training=False)


if __name__ == "__main__":
    make_bert(Path(sys.argv[1]), misnamed)
