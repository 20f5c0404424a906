"""hubport beside the usual method and beside a plain copy, as whole processes.

python -m benchmarks.speed WORK [JOB ...] [--runs N] [--baseline CHECKOUT]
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
from benchmarks.t5_round_trip import FILES as T5_FILES

JOBS = {
    "xlmr": ["benchmarks.save_as_fairseq", "FacebookAI/xlm-roberta-base"],
    "bert": ["forge.tf1_from_hub", "google-bert/bert-base-uncased"],
    "colbert": ["forge.colbert_dnn"],
    "t5": ["benchmarks.save_as_mesh"],
    "speech": ["benchmarks.save_as_fairseq", "facebook/wav2vec2-base-960h"],
    "xlmr-10x": ["benchmarks.large_xlmr"],
}
"""What makes each checkpoint."""
SNAPSHOTS = {"colbert": (REPO, FILES), "t5": ("google-t5/t5-small", T5_FILES)}
"""The repo and the files that it is given first, if any."""
HAS_USUAL_METHOD = ("xlmr", "bert", "colbert")


def module(*arguments):
    return [sys.executable, "-m", *map(str, arguments)]


def checkpoint_of(job, work):
    source = work / ("colbert.dnn" if job == "colbert" else job)
    if not source.exists():
        repo, files = SNAPSHOTS.get(job, (None, None))
        original = [snapshot_download(repo, allow_patterns=files)] if repo else []
        subprocess.run(module(*JOBS[job], *original, source), check=True)
    return source


def commands_of(job, source, work, baseline):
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
    if baseline:
        earlier = ["env", "--chdir", baseline, f"PYTHONPATH={baseline}", *convert]
        commands["earlier --no-verify"] = [*earlier, "--no-verify"]
        commands["earlier convert"] = earlier
        if subprocess.run(commands["earlier --no-verify"], capture_output=True).returncode:
            del commands["earlier --no-verify"], commands["earlier convert"]  # it lacks the family
    return commands


def timed(command, work):
    """The run before leaves neither files nor unwritten pages to this one."""
    shutil.rmtree(work / "out", ignore_errors=True)
    os.sync()
    return measure(command, stderr=subprocess.DEVNULL)


def median_of(runs):
    figures = zip(*((run.seconds, run.peak_bytes, run.cpu_seconds) for run in runs), strict=True)
    return Measurement(*map(median, figures), runs[0].stdout)


def benchmark(job, work, count, baseline):
    source = checkpoint_of(job, work)
    commands = commands_of(job, source, work, baseline)
    timed(commands["convert --no-verify"], work)  # also warms the page cache
    shutil.rmtree(work / "kept", ignore_errors=True)
    (work / "out").rename(work / "kept")
    # In turns, so that a slow minute of the machine hits every command alike.
    rounds = [[timed(command, work) for command in commands.values()] for _ in range(count)]
    results = dict(zip(commands, map(median_of, zip(*rounds, strict=True)), strict=True))
    assert json.loads(results["convert"].stdout)["verdict"] == "passed"

    print(f"\n{job}: {sum(path.stat().st_size for path in files_in(source)) / 1e9:.2f} GB")
    others = {
        "convert --no-verify": ("floor", "earlier --no-verify"),
        "convert": ("usual method", "earlier convert"),
    }
    for name, result in results.items():
        against = (other for other in others.get(name, ()) if other in results)
        ratios = (f"{result.seconds / results[other].seconds:.2f} × {other}" for other in against)
        print(f"  {name:20} {result}  {', '.join(ratios)}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("work", type=Path)
    parser.add_argument("jobs", nargs="*", default=list(JOBS), metavar="|".join(JOBS))
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--baseline", type=Path, help="a checkout of an earlier hubport")
    options = parser.parse_args()
    options.work.mkdir(parents=True, exist_ok=True)
    for root in filter(None, (Path(hubport.__file__).parents[1], options.baseline)):
        compileall.compile_dir(root / "hubport", quiet=1)  # as installing a wheel does
    helps = [measure(module("hubport", "--help")) for _ in range(options.runs)]
    print(f"hubport --help: {median_of(helps)}")
    for job in options.jobs:
        benchmark(job, options.work.resolve(), options.runs, options.baseline)


if __name__ == "__main__":
    main()
