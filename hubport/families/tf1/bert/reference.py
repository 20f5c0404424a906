"""Where the graph runner finds BERT's parts."""

from hubport.reference.workers import tf1
from hubport.reference.workers.tf1 import POSITIONS, TYPES, WORDS, heads

LANDMARKS = tf1.Landmarks(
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
    forward=tf1.GoogleBert,
    word_bias="cls/predictions/output_bias",
    word_transform="cls/predictions/transform",
)

if __name__ == "__main__":
    tf1.serve_graph(LANDMARKS)
