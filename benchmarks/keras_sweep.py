"""Convert and verify a tiny model of every TensorFlow family: python -m benchmarks.keras_sweep

Prints a Markdown table, and fails if a family is converted wrongly or fewer than 60 pass.
"""

import argparse
import json
import shutil
import sys
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from forge import keras_models
from hubport.errors import SourceError
from hubport.pipeline.planning import plan
from hubport.progress import SILENT
from hubport.recipe import Recipe
from hubport.reference.workers.recording import Recording
from hubport.targets.transformers.comparison import compare

MUST_PASS = 60


@dataclass(frozen=True)
class Result:
    verdict: str
    detail: str


def sweep(sources, work, forge=keras_models):
    """Each source's result, by name. One process of the runtime runs the worker for all of them."""
    results, targets = {}, {}
    for name, source in sources.items():
        try:
            targets[name] = convert(source, work / name)
        except SourceError as refusal:
            results[name] = Result("refused", " ".join(refusal.message.split()))
    forge.run_in_runtime("--record", *(work / name for name in targets))
    results |= {name: judge(work / name, target) for name, target in targets.items()}
    return {name: results[name] for name in sources}


def convert(source, folder):
    output = plan(source, Recipe())
    shutil.rmtree(folder, ignore_errors=True)
    (folder / "converted").mkdir(parents=True)
    output.write(folder / "converted", SILENT)
    (folder / "request.json").write_text(
        json.dumps(output.conversion.reference.request, default=str)
    )
    return output.conversion.target


def judge(folder, target):
    if (failure := folder / "failure.txt").exists():
        return Result("failed", f"the original: {failure.read_text().strip().splitlines()[-1]}")
    report = compare(folder / "converted", target, lambda: Recording.load(folder))
    if check := report.first_failure:
        return Result("failed", f"{check.name}: {check.finding}")
    shares = [check.error / check.tolerance for check in report.checks if check.error is not None]
    return Result(
        report.verdict, f"{len(shares)} outputs, within {max(shares):.0%} of the tolerance"
    )


def main(forge, weights, must_pass):
    """`forge` is the module that saves each of its `FAMILIES` in a file called `weights`."""
    parser = argparse.ArgumentParser(description="Convert and verify a tiny model of each family.")
    parser.add_argument("families", nargs="*", default=list(forge.FAMILIES))
    parser.add_argument("--keep", type=Path, help="work in this folder, and reuse its checkpoints")
    options = parser.parse_args()
    with TemporaryDirectory() as scratch:
        work = (options.keep or Path(scratch)).absolute()
        sources = {family: work / "sources" / family for family in options.families}
        if new := [name for name, path in sources.items() if not (path / weights).exists()]:
            forge.run_in_runtime(work / "sources", *new)
        results = sweep(sources, work, forge)

    print("| Family | Class | Verdict | |\n|---|---|---|---|")
    for family, result in results.items():
        print(f"| {family} | `{forge.FAMILIES[family][0]}` | {result.verdict} | {result.detail} |")
    counts = Counter(result.verdict for result in results.values())
    print(f"\n{counts['passed']} passed, {counts['refused']} refused, {counts['failed']} failed")
    too_few = len(results) == len(forge.FAMILIES) and counts["passed"] < must_pass
    return 1 if counts["failed"] or too_few else 0


if __name__ == "__main__":
    sys.exit(main(keras_models, "tf_model.h5", MUST_PASS))
