"""Real weights, there and back: Hub → fairseq → hubport → a pull request on the stand-in Hub.

python -m benchmarks.roberta_round_trip FacebookAI/xlm-roberta-base WORK
"""

import json
import os
import subprocess
import sys
from pathlib import Path

import torch
from huggingface_hub import HfApi, constants
from transformers import pipeline

from benchmarks.measure import measure
from hubport.parity.outputs import compare_output
from tests.standin_hub import StandInHub

REPO = "acme/round-trip"
QUESTION = "The capital of France is <mask>."
TEXTS = [QUESTION, "Hello world, déjà vu!", "Москва стоит на реке.", "東京は日本の首都です。🙂"]


def publish(source, work):
    """Publish as a user would, and return a copy of the pull request's files."""
    with StandInHub() as hub:
        # The shared cache has GPT-2's BPE files, which the stand-in does not serve.
        environment = os.environ | hub.environment() | {"HF_HUB_CACHE": constants.HF_HUB_CACHE}
        hubport = [sys.executable, "-m", "hubport"]
        run = measure([*hubport, "publish", REPO, "--from", source, "--json"], env=environment)
        print(f"publish: {run}, verdict {json.loads(run.stdout)['verdict']}")
        api = HfApi(endpoint=hub.url, token=hub.token)
        return api.snapshot_download(REPO, revision="refs/pr/1", cache_dir=work / "pull-request")


def compare(ours, theirs):
    inputs = ours.tokenizer(TEXTS, padding=True, return_tensors="pt")
    assert inputs.input_ids.tolist() == theirs.tokenizer(TEXTS, padding=True).input_ids
    with torch.inference_mode():
        logits = [
            each.model(**inputs).logits[inputs.attention_mask == 1] for each in (ours, theirs)
        ]
    check = compare_output("logits", [logits[0].numpy()], [logits[1].numpy()])
    print(f"against the Hub's model: ids equal; logits: {check.finding}")
    answers = [[guess["token_str"] for guess in each(QUESTION)] for each in (ours, theirs)]
    print(f"fill-mask: {answers[0]}")
    assert check.passed
    assert answers[0] == answers[1]


def main(original, work):
    if not (source := work / "fairseq").exists():
        subprocess.run(
            [sys.executable, "-m", "benchmarks.save_as_fairseq", original, source], check=True
        )
    print(f"model.pt: {(source / 'model.pt').stat().st_size / 1e9:.2f} GB")
    theirs = pipeline("fill-mask", model=original)
    convert = [sys.executable, "-m", "hubport", "convert", source, work / "converted", "--json"]
    print(f"convert --no-verify: {measure([*convert, '--no-verify'], stderr=subprocess.DEVNULL)}")
    print(f"convert: {measure(convert, stderr=subprocess.DEVNULL)}")
    compare(pipeline("fill-mask", model=publish(source, work)), theirs)


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
