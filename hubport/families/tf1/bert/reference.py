"""Where the graph runner finds BERT's parts."""

from __future__ import annotations

from hubport.reference.workers.tensorflow.text_inputs import POSITIONS, TYPES, WORDS
from hubport.reference.workers.tf1 import heads
from hubport.reference.workers.tf1.forward import (
    GoogleBert,
)
from hubport.reference.workers.tf1.landmarks import Landmarks
from hubport.reference.workers.tf1.original import serve_graph

LANDMARKS = Landmarks(
    tables={
        WORDS: "embeddings/word_embeddings",
        POSITIONS: "embeddings/position_embeddings",
        TYPES: "embeddings/token_type_embeddings",
    },
    layers=r"encoder/layer_\d+",
    layer_norm="output/LayerNorm/beta",
    outputs={
        "none": {heads.POOLER: "pooler_output"},
        "pretraining": {
            heads.WORDS: "prediction_logits",
            heads.SENTENCES: "seq_relationship_logits",
        },
        "masked-lm": {heads.WORDS: "logits"},
        "linear": {heads.LINEAR: "logits"},
        "squad": {heads.SQUAD: "logits"},
    },
    forward=GoogleBert,
    word_bias="cls/predictions/output_bias",
    word_transform="cls/predictions/transform",
)

if __name__ == "__main__":
    serve_graph(LANDMARKS)
