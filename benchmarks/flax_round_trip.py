"""Real weights, there and back: Hub → saved by Flax → safetensors.

python -m benchmarks.flax_round_trip google/flan-t5-small WORK
"""

import sys
from pathlib import Path

import torch
from huggingface_hub import snapshot_download
from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

from benchmarks.tensorflow_round_trip import convert
from forge.flax_models import run_in_runtime

PROMPT = "translate English to German: The house is wonderful, and the garden is small."


def load(folder):
    model = AutoModelForSeq2SeqLM.from_pretrained(folder)
    tokenizer = AutoTokenizer.from_pretrained(folder)
    [ids] = model.generate(**tokenizer(PROMPT, return_tensors="pt"), max_new_tokens=40)
    return model.state_dict(), tokenizer.decode(ids, skip_special_tokens=True)


def main(repo, work):
    original = snapshot_download(repo, allow_patterns=["*.json", "*.model", "*.safetensors"])
    run_in_runtime(original, work / "flax", module="flax_from_hub")
    convert(work / "flax", work / "back")
    (ours, translation), (theirs, expected) = load(work / "back"), load(original)
    torch.testing.assert_close(ours, theirs, rtol=0, atol=0)
    assert translation == expected
    print(f"all {len(ours)} tensors equal the Hub's, and both translate to: {translation}")


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]).absolute())
