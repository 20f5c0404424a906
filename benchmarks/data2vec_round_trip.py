"""Real weights, there and back: RoBERTa's encoder, which is data2vec text's → fairseq → hubport.

python -m benchmarks.data2vec_round_trip FacebookAI/roberta-base WORK
"""

import json
import sys
from pathlib import Path

import torch
from transformers import AutoModel, AutoTokenizer

from benchmarks.measure import measure
from benchmarks.save_as_fairseq import fairseq_weights, write_roberta_vocabulary
from forge import fairseq_kit as kit
from forge.fairseq_data2vec_text import make_trainer
from hubport.parity.outputs import compare_output

BASE = {"layers": 12, "embed_dim": 768, "ffn_embed_dim": 3072, "attention_heads": 12}
TEXT = "The capital of France is Paris, déjà vu!"


def save_as_fairseq(repo, out):
    out.mkdir(parents=True)
    write_roberta_vocabulary(repo, out)
    trainer, weights = make_trainer(out, length=512, **BASE), fairseq_weights(repo)
    for name, parameter in trainer.model.named_parameters():
        if "regression_head" not in name and not name.endswith(("_weight", "_bias")):
            parameter.data = weights[name]
    kit.save(trainer, out / "model.pt")


def states(name):
    inputs = AutoTokenizer.from_pretrained(name)(TEXT, return_tensors="pt")
    with torch.no_grad():
        model = AutoModel.from_pretrained(name, add_pooling_layer=False)
        return [model(**inputs).last_hidden_state[0].numpy()]


def main(original, work):
    if not (source := work / "fairseq").exists():
        save_as_fairseq(original, source)
    run = measure(
        [sys.executable, "-m", "hubport", "convert", source, work / "converted", "--json"]
    )
    print(f"convert: {run}, verdict {json.loads(run.stdout)['verdict']}")
    check = compare_output("states", states(work / "converted"), states(original))
    print(f"against the Hub's model: {check.finding}")
    assert check.passed


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
