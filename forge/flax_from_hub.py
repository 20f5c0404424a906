"""In the Flax runtime, saves an encoder-decoder of the Hub with its Flax class: SNAPSHOT OUT"""

import sys

from transformers import AutoTokenizer, FlaxAutoModelForSeq2SeqLM

if __name__ == "__main__":
    snapshot, out = sys.argv[1:]
    FlaxAutoModelForSeq2SeqLM.from_pretrained(snapshot).save_pretrained(out)
    AutoTokenizer.from_pretrained(snapshot).save_pretrained(out)
