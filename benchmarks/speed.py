"""hubport beside the usual method and beside a plain copy, as whole processes.

python -m benchmarks.speed WORK [JOB ...] [--runs N]
"""

import argparse
import compileall
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from statistics import median

from huggingface_hub import snapshot_download

import hubport
from benchmarks.colbert_round_trip import FILES, REPO
from benchmarks.floor import files_in
from benchmarks.measure import Measurement, measure

JOBS = {
    "xlmr": ["benchmarks.save_as_fairseq", "FacebookAI/xlm-roberta-base"],
    "bert": ["forge.tf1_from_hub", "google-bert/bert-base-uncased"],
    "colbert": ["forge.colbert_dnn"],
    "xlmr-10x": ["benchmarks.large_xlmr"],
}
"""What makes each checkpoint."""
HAS_USUAL_METHOD = ("xlmr", "bert", "colbert")


def module(*arguments):
    return [sys.executable, "-m", *map(str, arguments)]


def checkpoint_of(job, work):
    source = work / ("colbert.dnn" if job == "colbert" else job)
    if not source.exists():
        original = [snapshot_download(REPO, allow_patterns=FILES)] if job == "colbert" else []
        subprocess.run(module(*JOBS[job], *original, source), check=True)
    return source


def commands_of(job, source, work):
    out, kept = work / "out", work / "kept"
    convert = module("hubport", "convert", source, out, "--json")
    commands = {
        "floor": module("benchmarks.floor", source, kept, out),
        "convert --no-verify": [*convert, "--no-verify"],
        "usual method": module("benchmarks.usual", job, source, out),
        "convert": convert,
        "inspect": module("hubport", "inspect", source),
    }
    if job not in HAS_USUAL_METHOD:
        del commands["usual method"]
    return commands


def timed(command, work):
    """The run before leaves neither files nor unwritten pages to this one."""
    shutil.rmtree(work / "out", ignore_errors=True)
    os.sync()
    return measure(command, stderr=subprocess.DEVNULL)


def median_of(runs):
    figures = zip(*((run.seconds, run.peak_bytes, run.cpu_seconds) for run in runs), strict=True)
    return Measurement(*map(median, figures), runs[0].stdout)


def benchmark(job, work, count):
    source = checkpoint_of(job, work)
    commands = commands_of(job, source, work)
    timed(commands["convert --no-verify"], work)  # also warms the page cache
    shutil.rmtree(work / "kept", ignore_errors=True)
    (work / "out").rename(work / "kept")
    # In turns, so that a slow minute of the machine hits every command alike.
    rounds = [[timed(command, work) for command in commands.values()] for _ in range(count)]
    results = dict(zip(commands, map(median_of, zip(*rounds, strict=True)), strict=True))
    assert json.loads(results["convert"].stdout)["verdict"] == "passed"

    print(f"\n{job}: {sum(path.stat().st_size for path in files_in(source)) / 1e9:.2f} GB")
    baselines = {"convert --no-verify": "floor", "convert": "usual method"}
    for name, result in results.items():
        ratio = ""
        if baseline := results.get(baselines.get(name)):
            ratio = f"  {result.seconds / baseline.seconds:.2f} × {baselines[name]}"
        print(f"  {name:20} {result}{ratio}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("work", type=Path)
    parser.add_argument("jobs", nargs="*", default=list(JOBS), metavar="|".join(JOBS))
    parser.add_argument("--runs", type=int, default=3)
    options = parser.parse_args()
    options.work.mkdir(parents=True, exist_ok=True)
    compileall.compile_dir(Path(hubport.__file__).parent, quiet=1)  # as installing a wheel does
    helps = [measure(module("hubport", "--help")) for _ in range(options.runs)]
    print(f"hubport --help: {median_of(helps)}")
    for job in options.jobs:
        benchmark(job, options.work, options.runs)


if __name__ == "__main__":
    main()
