"""Real weights, there and back: T5 from the Hub → Mesh TensorFlow → hubport → the same translation.

python -m benchmarks.t5_round_trip google-t5/t5-small WORK
"""

import json
import subprocess
import sys
from pathlib import Path

import torch
from huggingface_hub import snapshot_download
from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

from benchmarks.measure import measure

TEXTS = [
    "translate English to German: The house is wonderful, but the garden needs a lot of work.",
    "translate English to French: The council voted to rebuild the bridge.",
    "The <extra_id_0> walks in <extra_id_1> park",
]
FILES = ["*.json", "spiece.model", "*.safetensors"]


def load(name):
    """Its weights, and what it makes of the texts."""
    tokenizer = AutoTokenizer.from_pretrained(name)
    model = AutoModelForSeq2SeqLM.from_pretrained(name)
    ids = model.generate(**tokenizer(TEXTS, padding=True, return_tensors="pt"), max_length=40)
    return model.state_dict(), tokenizer.batch_decode(ids, skip_special_tokens=True)


def main(repo, work):
    original = snapshot_download(repo, allow_patterns=FILES)
    if not (source := work / "mesh").exists():
        subprocess.run(
            [sys.executable, "-m", "benchmarks.save_as_mesh", original, source], check=True
        )
    out = work / "converted"
    run = measure([sys.executable, "-m", "hubport", "convert", source, out, "--json"])
    verdict = json.loads(run.stdout)["verdict"]
    print(f"convert: {run}, verdict {verdict}")
    assert verdict == "passed"
    (weights, ours), (hub_weights, theirs) = load(out), load(original)
    print(*ours, sep="\n")
    assert ours == theirs, theirs
    torch.testing.assert_close(weights, hub_weights, rtol=0, atol=0)
    print(f"all {len(weights)} tensors equal the Hub's")


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
