"""Real weights, there and back: Hub → a TF1 checkpoint by Google's own BERT code → hubport.

python -m benchmarks.bert_round_trip WORK
"""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download
from safetensors.numpy import load_file

from benchmarks.measure import measure

REPO = "google-bert/bert-base-uncased"


def modern(name):
    return name.replace("LayerNorm.gamma", "LayerNorm.weight").replace(".beta", ".bias")


def main(work):
    if not (source := work / "tf1").exists():
        subprocess.run([sys.executable, "-m", "forge.tf1_from_hub", REPO, source], check=True)
    print(f"checkpoint: {sum(path.stat().st_size for path in source.iterdir()) / 1e9:.2f} GB")
    convert = [sys.executable, "-m", "hubport", "convert", source, work / "converted", "--json"]
    print(f"convert --no-verify: {measure([*convert, '--no-verify'], stderr=subprocess.DEVNULL)}")
    run = measure(convert)
    verdict = json.loads(run.stdout)["verdict"]
    print(f"convert: {run}, verdict {verdict}")
    assert verdict == "passed"

    ours = load_file(work / "converted/model.safetensors")
    theirs = load_file(hf_hub_download(REPO, "model.safetensors"))
    assert ours.keys() == set(map(modern, theirs))
    assert all(np.array_equal(ours[modern(name)], tensor) for name, tensor in theirs.items())
    print(f"all {len(ours)} tensors equal the Hub's")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
