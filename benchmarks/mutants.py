"""Plants faults in a conversion of each family, and counts those that parity lets pass.

python -m benchmarks.mutants [FAMILY ...] [--share 0.1] [--seed 1] [--only REGEX]

Every tensor has three rows changed, one at a time, and every written file each of its values. A
mutant is planted in the converted folder, in the plan as if the converter had made the mistake, or
through --set. It has to fail, be listed as unproved, or be on the list of harmless changes.
"""

import argparse
import hashlib
import json
import random
import re
import shutil
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest import mock

import numpy as np
import torch
from safetensors.torch import load_file, save_file

from benchmarks.harmless import why_harmless
from benchmarks.mutations import file_changes, other_value, tensor_changes
from forge.cached import PYTEST_CACHE, forged
from hubport import HubportError, Recipe
from hubport.formats.tensor import Tensor
from hubport.mapping.settings import Settings
from hubport.parity.findings import Findings
from hubport.pipeline.planning import plan
from hubport.pipeline.proving import run_original
from hubport.progress import SILENT

FAMILIES = {  # name: the module of forge/, the checkpoint that it makes, and the options
    "fairseq-xlmr": ("fairseq_roberta", "xlmr", {}),
    "fairseq-roberta": ("fairseq_roberta", "classifier", {}),
    "fairseq-transformer": ("fairseq_generative", "marian", {}),
    "fairseq-transformer-tied": ("fairseq_generative", "fsmt", {}),
    "fairseq-bart": ("fairseq_generative", "bart", {}),
    "fairseq-mbart": ("fairseq_generative", "mbart", {}),
    "fairseq-m2m100": ("fairseq_generative", "m2m100", {}),
    "fairseq-lm": ("fairseq_generative", "xglm", {}),
    "fairseq-wav2vec2": ("fairseq_speech", "large-ctc", {}),
    "fairseq-hubert": ("fairseq_speech", "hubert-base", {}),
    "tf1-bert": ("tf1_research", "bert", {}),
    "tf1-albert": ("tf1_research", "albert", {}),
    "tf1-electra": ("tf1_research", "electra", {}),
    "tf1-convbert": ("tf1_research", "convbert", {"part": "generator"}),
    "tf1-gpt2": ("tf1_research", "gpt2", {}),
    "model-garden": ("tensorflow_objects", "hub", {}),
    "keras-bert": ("keras_texts", "bert", {}),
    "keras-gpt2": ("keras_texts", "gpt2", {}),
    "keras-t5": ("keras_dozen", "mt5", {}),
    "keras-vit": ("keras_dozen", "vit", {}),
    "colbert": ("colbert_models", "bert", {}),
    "colbert-x": ("colbert_forks", "colbert-x", {}),
}
TOKENIZER_STAGES = ("token ids", "target ids")
"""They read no weights, so a changed tensor cannot fail them."""
OUTCOMES = ("failed", "unproved", "harmless", "survived")


@dataclass(frozen=True)
class Mutant:
    where: str
    """`folder`, `plan` or `--set`."""
    place: str
    make: Callable[[Path], object]
    """Writes the mutant into an empty folder, and returns the plan that it is to be judged by."""
    was: object = None

    def __str__(self):
        return f"{self.place} in the {self.where}"


class Bench:
    """One checkpoint, converted and proved, with its original's recording to judge mutants by."""

    def __init__(self, source, recipe, work, stack):
        self.source, self.recipe, self.work, self.stack = source, recipe, work, stack
        self.output = plan(source, recipe)
        self.folder = work / "converted"
        self._originals, self._verdicts = {}, {}
        self._write(self.output, self.folder)
        self.proved = self._judge(self.output, self.folder)
        assert self.proved.report.verdict == "passed", self.proved.report.first_failure

    def mutants(self, random) -> Iterator[Mutant]:
        for name, tensor in self.output.tensors.items():
            for change in tensor_changes(name, tensor.shape, random):
                yield Mutant("plan", change.place, partial(self._plan_tensor, name, change))
        for path in sorted(path for path in self.folder.rglob("*") if path.is_file()):
            name = str(path.relative_to(self.folder))
            yield from (self._weights if path.suffix == ".safetensors" else self._text)(
                name, random
            )
        for key, setting in self.output.config.items():
            if (other := other_value(setting.value)) != setting.value and key != "dtype":
                yield Mutant("plan", f"config.json:/{key}", partial(self._plan_setting, key))
                yield Mutant("--set", f"config.json:/{key}", partial(self._set, key, other))
        for switch in sorted(self.output.conversion.settings.switches):
            for value in (False, True):
                yield Mutant("--set", f"{switch}={value}", partial(self._set, switch, value))

    def outcome(self, mutant):
        """`failed`, `unproved` or `passed`. None where the change leaves the folder as it was."""
        shutil.rmtree(folder := self.work / "mutant", ignore_errors=True)
        try:
            output = mutant.make(folder)
            if _digest(folder) == _digest(self.folder):
                return None
            is_tensor = re.search(r"\[\d+\]$", mutant.place)
            proof = self._judge(output, folder, TOKENIZER_STAGES if is_tensor else ())
        except HubportError:
            return "failed"
        if proof.report.verdict != "passed":
            return "failed"
        key = re.split("[/=]", mutant.place)[-1 if "/" in mutant.place else 0]
        is_newly_listed = set(proof.unproved) - set(self.proved.unproved)
        if is_newly_listed or (mutant.where != "folder" and key in proof.taken):
            return "unproved"
        return "passed"

    def _weights(self, file, random):
        for name, tensor in load_file(self.folder / file).items():
            for change in tensor_changes(name, tensor.shape, random):
                place = change.place if file == "model.safetensors" else f"{file}:{change.place}"
                yield Mutant("folder", place, partial(self._folder_tensor, file, name, change))

    def _text(self, file, random):
        for change in file_changes(file, (self.folder / file).read_bytes(), random):
            yield Mutant(
                "folder", change.place, partial(self._folder_file, file, change), change.was
            )
            if file in self.output.conversion.files:
                yield Mutant(
                    "plan", change.place, partial(self._plan_file, file, change), change.was
                )

    def _folder_tensor(self, file, name, change, folder):
        shutil.copytree(self.folder, folder)
        tensors = load_file(self.folder / file)
        changed = change.apply(tensors[name].double().numpy())
        tensors[name] = torch.from_numpy(changed).to(tensors[name].dtype)
        save_file(tensors, folder / file, metadata={"format": "pt"})
        return self.output

    def _folder_file(self, file, change, folder):
        shutil.copytree(self.folder, folder)
        (folder / file).write_bytes(change.apply((folder / file).read_bytes()))
        return self.output

    def _plan_tensor(self, name, change, folder):
        conversion = self.output.conversion
        tensor = conversion.plan.targets[name]
        changed = change.apply(tensor.read().astype(np.float64)).astype(tensor.dtype)
        mutant = Tensor.computed(tensor.shape, tensor.dtype, lambda: changed)
        planned = replace(conversion.plan, targets={**conversion.plan.targets, name: mutant})
        return self._write(self._with(plan=planned), folder)

    def _plan_file(self, file, change, folder):
        files = dict(self.output.conversion.files)
        return self._write(self._with(files=files | {file: change.apply(files[file])}), folder)

    def _plan_setting(self, key, folder):
        """Wrong from the moment that it is recorded, so that the reference is told it too."""
        record = Settings.record

        def wrongly(settings, origin, /, **values):
            record(
                settings, origin, **values | {k: other_value(values[k]) for k in {key} & {*values}}
            )

        with mock.patch.object(Settings, "record", wrongly), _any_error_as_refusal():
            output = plan(self.source, self.recipe)
        return self._write(output, folder)

    def _set(self, key, value, folder):
        recipe = Recipe(**dict(self.recipe) | {"set": self.recipe.set | {key: value}})
        return self._write(plan(self.source, recipe), folder)

    def _with(self, **changes):
        return replace(self.output, conversion=replace(self.output.conversion, **changes))

    def _write(self, output, folder):
        folder.mkdir()
        output.write(folder, SILENT)
        return output

    def _judge(self, output, folder, proved=()):
        """The original runs again only for a new request, and equal mutants are judged once."""
        request = json.dumps(output.conversion.reference.request, default=_portable)
        if request not in self._originals:
            self._originals[request] = self.stack.enter_context(run_original(output, SILENT))
        key = (request, _digest(folder), repr(output.conversion.target), repr(output.config))
        if key not in self._verdicts:
            original = self._originals[request]
            if output is not self.output:
                original = replace(original, output=output)
            with _without_needless_stages(proved):
                report = original.judge(folder)
            taken = original.recording.disclosures.taken
            self._verdicts[key] = Proof(report, original.summary(report).unproved, taken)
        return self._verdicts[key]


@dataclass(frozen=True)
class Proof:
    report: object
    unproved: list[str]
    taken: list[str]


@contextmanager
def _without_needless_stages(proved):
    """The verdict is the same without the stages after a failure, and those that are `proved`."""
    add_stage = Findings.add_stage

    def add_if_needed(findings, name, *stage):
        if findings.passed and name not in proved:
            add_stage(findings, name, *stage)

    with mock.patch.object(Findings, "add_stage", add_if_needed):
        yield


@contextmanager
def _any_error_as_refusal():
    """A converter that trips over its own mistake writes nothing."""
    try:
        yield
    except Exception as error:
        raise HubportError(str(error)) from error


def _portable(path):
    """Each plan mirrors an edited text file to a folder of its own."""
    return path.name if "hubport-mirrors-" in str(path) else str(path)


def _digest(folder):
    """Of what the files say, however a JSON file or a header is laid out."""
    digest = hashlib.sha256()
    for path in sorted(path for path in folder.rglob("*") if path.is_file()):
        if path.suffix == ".safetensors":
            for _, tensor in sorted(load_file(path).items()):
                digest.update(tensor.double().numpy().tobytes())
        elif path.suffix == ".json":
            digest.update(json.dumps(json.loads(path.read_bytes())).encode())
        else:
            digest.update(path.read_bytes())
    return digest.hexdigest()


def run(family, *, share=1.0, seed=0, only="", cache=PYTEST_CACHE):
    """Each chosen mutant of a family with its outcome."""
    module, name, options = FAMILIES[family]
    draws = random.Random(f"{family} {seed}")
    with TemporaryDirectory() as work, ExitStack() as stack:
        bench = Bench(forged(module, cache) / name, Recipe(**options), Path(work), stack)
        mutants = [mutant for mutant in bench.mutants(draws) if re.search(only, str(mutant))]
        chosen = set(draws.sample(range(len(mutants)), round(share * len(mutants))))
        for mutant in (mutant for number, mutant in enumerate(mutants) if number in chosen):
            if (outcome := bench.outcome(mutant)) == "passed":
                outcome = "harmless" if why_harmless(mutant, family) else "survived"
            if outcome:
                yield mutant, outcome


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
