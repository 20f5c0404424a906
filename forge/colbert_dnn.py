"""Saves a v2 folder on BERT as a v1 training checkpoint that names no base model.

python -m forge.colbert_dnn FOLDER OUT.dnn
"""

import sys

from forge.colbert_kit import load_checkpoint, save_dnn

if __name__ == "__main__":
    checkpoint = load_checkpoint(sys.argv[1])
    options = ("dim", "query_maxlen", "doc_maxlen", "mask_punctuation", "similarity")
    arguments = {name: getattr(checkpoint.colbert_config, name) for name in options}
    save_dnn(checkpoint.model, sys.argv[2], arguments)
