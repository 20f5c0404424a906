"""A dozen families that between them use every convention: python -m forge.keras_dozen OUT"""

import sys

from forge.keras_models import run_in_runtime

DOZEN = (
    "bart",  # a bias outside any layer
    "bert",  # `___` scopes, and an embedding that is stored twice
    "convbert",  # depthwise and grouped kernels
    "electra",
    "encoder-decoder",  # a model inside a model
    "gpt2",  # weights that are not transposed
    "mt5",  # an untied output layer
    "resnet",  # BatchNorm statistics
    "roberta-prelayernorm",
    "vit",  # modules that transformers 5 renames
    "wav2vec2",  # weight norm
    "whisper",
)
BART_CLASSIFIER = "bart.BartForSequenceClassification"

if __name__ == "__main__":
    run_in_runtime(sys.argv[1], *DOZEN, "albert", BART_CLASSIFIER)
