"""Real weights, there and back: BART from the Hub → fairseq → hubport → the same summary.

python -m benchmarks.bart_round_trip facebook/bart-large-cnn WORK
"""

import json
import subprocess
import sys
from pathlib import Path

from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

from benchmarks.measure import measure

ARTICLE = (
    "The town council voted on Tuesday to rebuild the footbridge over the river, which a flood "
    "swept away last spring. Since then, pupils from the east bank have had to take a bus to a "
    "school that they can see from their windows. The new bridge will cost 1.2 million euros, of "
    "which the region pays two thirds. Work is to begin in March and to last eight months. The "
    "mayor said that the deck will stand a metre higher than the old one, and that it will be wide "
    "enough for bicycles. Two councillors voted against the plan, because it needs the felling of "
    "an old oak."
)
# How BART's authors decode summaries.
SEARCH = {
    "num_beams": 4,
    "length_penalty": 2.0,
    "min_length": 56,
    "max_length": 142,
    "no_repeat_ngram_size": 3,
    "early_stopping": True,
}


def summarise(name):
    tokenizer = AutoTokenizer.from_pretrained(name)
    model = AutoModelForSeq2SeqLM.from_pretrained(name)
    [ids] = model.generate(**tokenizer(ARTICLE, return_tensors="pt"), **SEARCH)
    return tokenizer.decode(ids, skip_special_tokens=True)


def main(original, work):
    if not (source := work / "fairseq").exists():
        subprocess.run(
            [sys.executable, "-m", "benchmarks.save_as_fairseq", original, source], check=True
        )
    out = work / "converted"
    run = measure(
        [sys.executable, "-m", "hubport", "convert", source, out, "--task=summarization", "--json"]
    )
    print(f"convert: {run}, verdict {json.loads(run.stdout)['verdict']}")
    ours, theirs = summarise(out), summarise(original)
    print(f"summary: {ours}")
    assert ours == theirs, theirs


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
