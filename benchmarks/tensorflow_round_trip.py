"""Real weights, there and back: Hub → `--also tf` → tf_model.h5 alone → safetensors.

python -m benchmarks.tensorflow_round_trip distilbert/distilbert-base-uncased WORK
"""

import json
import shutil
import sys
from pathlib import Path

import torch
from huggingface_hub import snapshot_download
from safetensors.torch import load_file

from benchmarks.measure import measure


def convert(source, out, *flags):
    run = measure([sys.executable, "-m", "hubport", "convert", source, out, "--json", *flags])
    verdict = json.loads(run.stdout)["verdict"]
    print(f"{out.name}: {run}, verdict {verdict}")
    assert verdict == "passed"


def main(repo, work):
    original = Path(snapshot_download(repo, allow_patterns=["*.json", "*.txt", "*.safetensors"]))
    convert(original / "model.safetensors", work / "there", "--also", "tf")
    pytorch = shutil.ignore_patterns("*.safetensors", "hubport.json", "README.md")
    shutil.copytree(work / "there", work / "tensorflow", ignore=pytorch, dirs_exist_ok=True)
    convert(work / "tensorflow", work / "back")
    ours, theirs = (load_file(folder / "model.safetensors") for folder in (work / "back", original))
    torch.testing.assert_close(ours, theirs, rtol=0, atol=0)
    print(f"all {len(ours)} tensors equal the Hub's")


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
