"""Plants every mutant in a conversion of each family, and counts those that parity lets pass.

python -m benchmarks.mutants [FAMILY ...] [--share 0.1] [--seed 1] [--only REGEX]

These are the mutants of `hubport.testing.check_family`. Each change to a tensor or a file is also
made in the plan, which would show a comparison that trusts the plan in place of the original.
"""

import argparse
import random
import re
import sys
from collections import Counter
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.harmless import IN_BART, IN_COLBERT, IN_FSMT, IN_MARIAN, in_fused_attention
from forge.cached import PYTEST_CACHE, forged
from hubport import Recipe
from hubport.formats.tensor import Tensor
from hubport.testing.changes import file_changes, other_row, three_of
from hubport.testing.mutants import Bench, Mutant

FAMILIES = {  # name: the module of forge/, its checkpoint, the options, and what is harmless
    "fairseq-xlmr": ("fairseq_roberta", "xlmr", {}, {}),
    "fairseq-roberta": ("fairseq_roberta", "classifier", {}, {}),
    "fairseq-transformer": ("fairseq_translation", "marian", {}, IN_MARIAN),
    "fairseq-transformer-tied": ("fairseq_translation", "fsmt", {}, IN_FSMT),
    "fairseq-bart": ("fairseq_translation", "bart", {}, IN_BART),
    "fairseq-mbart": ("fairseq_translation", "mbart", {}, IN_BART),
    "fairseq-m2m100": ("fairseq_translation", "m2m100", {}, {}),
    "fairseq-lm": ("fairseq_language_model", "xglm", {}, {}),
    "fairseq-wav2vec2": ("fairseq_wav2vec2", "large-ctc", {}, {}),
    "fairseq-hubert": ("fairseq_hubert", "hubert-base", {}, {}),
    "tf1-bert": ("tf1_bert", "bert", {}, {}),
    "tf1-albert": ("tf1_albert", "albert", {}, {}),
    "tf1-electra": ("tf1_electra", "electra", {}, {}),
    "tf1-convbert": ("tf1_convbert", "convbert", {"part": "generator"}, {}),
    "tf1-gpt2": ("tf1_gpt2", "gpt2", {}, in_fused_attention(width=32)),
    "tf1-t5": ("tf1_t5", "t5", {}, {}),
    "model-garden": ("tensorflow_objects", "hub", {}, {}),
    "keras-bert": ("keras_texts", "bert", {}, {}),
    "keras-gpt2": ("keras_texts", "gpt2", {}, in_fused_attention(width=16)),
    "keras-t5": ("keras_dozen", "mt5", {}, {}),
    "keras-vit": ("keras_dozen", "vit", {}, {}),
    "colbert": ("colbert_models", "bert", {}, IN_COLBERT),
    "colbert-x": ("colbert_forks", "colbert-x", {}, IN_COLBERT),
}
OUTCOMES = ("failed", "unproved", "harmless", "survived")


def plan_mutants(bench, draws):
    conversion = bench.output.conversion

    def write(folder, **changes):
        return bench.write(replace(bench.output, conversion=replace(conversion, **changes)), folder)

    def change_tensor(name, row, folder):
        tensor = conversion.plan.targets[name]
        changed = other_row(tensor.read().astype("float64"), row).astype(tensor.dtype)
        mutant = Tensor.computed(tensor.shape, tensor.dtype, lambda: changed)
        targets = {**conversion.plan.targets, name: mutant}
        return write(folder, plan=replace(conversion.plan, targets=targets))

    def change_file(file, changed, folder):
        return write(folder, files={**conversion.files, file: changed()})

    for name, tensor in conversion.plan.targets.items():
        for row in three_of(tensor.shape[0] if tensor.shape else 1, draws):
            yield Mutant("plan", f"{name}[{row}]", partial(change_tensor, name, row))
    for file, content in conversion.files.items():
        if not file.endswith(".safetensors"):
            for place, changed, was in file_changes(file, content, draws):
                yield Mutant("plan", place, partial(change_file, file, changed), was)


def run(family, *, share=1.0, seed=0, only="", cache=PYTEST_CACHE):
    """Each chosen mutant of a family with its outcome."""
    module, name, options, harmless = FAMILIES[family]
    draws = random.Random(f"{family} {seed}")
    with TemporaryDirectory() as work, ExitStack() as stack:
        bench = Bench(forged(module, cache) / name, Recipe(**options), Path(work), stack)
        mutants = [*bench.mutants(draws), *plan_mutants(bench, draws)]
        mutants = [mutant for mutant in mutants if re.search(only, str(mutant))]
        for number in sorted(draws.sample(range(len(mutants)), round(share * len(mutants)))):
            if (outcome := bench.outcome(mutants[number], harmless)) in OUTCOMES:
                yield mutants[number], outcome


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("families", nargs="*", help=f"of {', '.join(FAMILIES)}; all by default")
    parser.add_argument("--share", type=float, default=1.0, help="of the mutants, drawn at random")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", default="", help="a pattern for the mutants' names")
    parser.add_argument("--cache", type=Path, default=PYTEST_CACHE, help="of forged checkpoints")
    options = vars(parser.parse_args())
    total = Counter()
    for family in options.pop("families") or FAMILIES:
        counts = Counter()
        for mutant, outcome in run(family, **options):
            counts[outcome] += 1
            if outcome == "survived":
                print(f"survived: {family}: {mutant}", flush=True)
        print(f"{family}: {_score(counts)}", flush=True)
        total += counts
    print(f"in all: {_score(total)}")
    return 1 if total["survived"] else 0


def _score(counts):
    return f"{counts.total()} mutants: " + ", ".join(f"{counts[o]} {o}" for o in OUTCOMES)


if __name__ == "__main__":
    sys.exit(main())
