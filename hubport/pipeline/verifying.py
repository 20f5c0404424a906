"""Checks a folder or a Hub repo, against the original or against its recorded outputs."""

from collections import defaultdict
from contextlib import nullcontext
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path

from hubport.errors import UsageError
from hubport.hub.changes import find_shadowing
from hubport.hub.download import download_model
from hubport.hub.markdown import render
from hubport.hub.merging import check_merge
from hubport.hub.pull_request import parse_page_url, post_once
from hubport.location import HUB_ID, Location, scheme_of
from hubport.manifest import EVIDENCE_NAME, MANIFEST_NAME, Manifest, Summary, is_failed
from hubport.parity.cpu_retry import Attempt, compare_with_cpu_retry
from hubport.parity.evidence import Evidence
from hubport.parity.report import Check, Report, failing_as
from hubport.pipeline.auditing import Port, repair_command
from hubport.pipeline.planning import DEFAULT_RECIPE, plan
from hubport.pipeline.proving import check_device, check_parity_flags, run_original
from hubport.pipeline.room import check_disk
from hubport.plugins import require_plugin
from hubport.progress import SILENT, Progress
from hubport.recipe import MODEL_FLAGS, NO_TOKENIZER, Recipe
from hubport.targets import LIBRARIES
from hubport.targets.library import Library

_KINDS = {
    "hubport-*": "the evidence",
    "*.safetensors*": "the weights",
    "*.h5*": "the weights",
    "*token*": "the tokenizer",
    "*vocab*": "the tokenizer",
    "*merges*": "the tokenizer",
    "*.model": "the tokenizer",
    "*.spm": "the tokenizer",
    "*": "the config",
}


@dataclass(frozen=True)
class Verification:
    model: Summary
    report: Report
    repair: str | None = None
    """After a failure against the original, the command that opens a pull request to mend it."""


def verify(
    target: Location,
    source: Location | None = None,
    recipe: Recipe = DEFAULT_RECIPE,
    *,
    revision: str | None = None,
    pr: int | None = None,
    comment: bool = False,
    progress: Progress = SILENT,
) -> Verification:
    """Without a `source`, use the recorded outputs. A mismatch is in the report, not raised."""
    target, pr = _named_by_url(target, pr)
    check_parity_flags(recipe)
    if recipe.keep_failed:
        raise UsageError("--keep-failed is for a conversion; verify leaves its folder as it is")
    if source or not Path(target).is_dir():  # a folder at hand may have only hashes to check
        check_device(recipe.device)
    if comment and pr is None:
        raise UsageError("--comment posts on a pull request", hint="name one with --pr")
    with progress.step(f"Opening {target}"):
        folder = _converted_folder(target, revision, pr, progress, pickled=source is not None)
    if source is None:
        result = _against_record(folder, target, recipe, progress)
    else:
        result = _against_original(folder, target, source, recipe, progress)
    if pr is None:
        return result
    repo, commit = str(target), folder.name  # a snapshot is named after its commit
    report = result.report.with_checks(check_merge(repo, pr, commit, progress))
    if comment:
        model = result.model
        tools = LIBRARIES[model.library].tool_versions(verified=True)
        text = render("comment.md.jinja", model=model, parity=report, commit=commit, tools=tools)
        post_once(repo, pr, text, progress)
    return replace(result, report=report)


def _named_by_url(target: Location, pr: int | None) -> tuple[Location, int | None]:
    if scheme_of(str(target)) not in ("http", "https"):
        return target, pr
    repo, number = parse_page_url(str(target))
    if None not in (pr, number) and pr != number:
        raise UsageError(f"the URL names pull request {number}, and --pr names {pr}")
    return repo, number or pr


def _against_record(
    folder: Path, target: Location, recipe: Recipe, progress: Progress
) -> Verification:
    if recipe.model_dump(exclude_defaults=True, exclude={"device"}):
        raise UsageError("only --device applies without the original", hint="name it with --from")
    if (manifest := Manifest.find(folder)) is None:
        raise UsageError(
            f"{target} has no {MANIFEST_NAME}, and so no recorded outputs",
            hint="name the original with --from, or an open pull request with --pr",
        )
    return Verification(manifest.model, _recheck(folder, manifest, recipe.device, progress))


def _against_original(
    folder: Path, target: Location, source: Location, recipe: Recipe, progress: Progress
) -> Verification:
    port = None
    if not is_failed(folder) and (manifest := Manifest.find(folder)):
        output = plan(source, _recipe_of(manifest.model, folder, source, recipe), progress)
    else:
        port = Port.read(folder, target)
        output = port.plan(source, recipe, progress)
    check_disk(output, None)
    loadable = port.as_safetensors(progress) if port else nullcontext(folder)
    with run_original(output, progress) as original, loadable as folder:
        report = original.diagnosed(original.judge(folder), folder)
        model = original.summary(report)
    repo = "ORG/MODEL" if Path(target).is_dir() else str(target)
    repair = repair_command(repo, source, output.recipe) if report.verdict == "failed" else None
    return Verification(port.summary(model, report) if port else model, report, repair)


def _recipe_of(model: Summary, folder: Path, source: Location, recipe: Recipe) -> Recipe:
    if model.plugin:
        require_plugin(model.plugin, recipe.plugin, Path(source))
    if model.user_dir and not (recipe.user_dir or recipe.reference_python):
        raise UsageError(
            f"the original of this model needs the plug-in {model.user_dir.name}",
            hint="name its folder with --user-dir; without --from, none is needed",
        )
    recipe = _as_converted(recipe, model)
    if not any(folder.glob("tokenizer*")) and not model.has_tokenizer:
        return recipe.model_copy(update={"tokenizer": (NO_TOKENIZER,)})
    return recipe


def _as_converted(recipe: Recipe, model: Summary) -> Recipe:
    """Fill in the choices that the folder was converted with, where the user made none."""
    repeated = {*MODEL_FLAGS, "base", "mapping"}
    recorded = {key: model.flags[key] for key in model.flags.keys() & repeated}
    recorded["dtype"] = model.rounded_to or model.overridden.get("dtype")
    chosen = {key: value for key, value in recorded.items() if not getattr(recipe, key)}
    return Recipe(**dict(recipe) | chosen)


def _converted_folder(
    target: Location, revision: str | None, pr: int | None, progress: Progress, *, pickled: bool
) -> Path:
    if Path(target).is_dir() and revision is None and pr is None:
        return Path(target)
    if not HUB_ID.fullmatch(str(target)):
        raise UsageError(f"{target} is neither a folder nor a Hub repo such as org/model")
    return download_model(str(target), revision=revision, pr=pr, pickled=pickled, progress=progress)


def _recheck(folder: Path, manifest: Manifest, device: str, progress: Progress) -> Report:
    """The hashes, then the original's recorded outputs."""
    with progress.step("Checking the hashes"):
        checks = [files := _check_files(folder, manifest)]
    library, evidence = LIBRARIES[manifest.model.library], None
    if manifest.verdict != "passed" or not library.leaves_evidence:
        why = (
            "a bundle cannot run without its class" if manifest.parity else "it was never verified"
        )
        return Report.of_hashes(checks, why)
    with failing_as("evidence", checks, folder):
        evidence = Evidence.read(folder / EVIDENCE_NAME)
        checks.append(_check_binding(evidence, manifest))
    if evidence is None:
        return Report.of_hashes(checks, "the recorded outputs cannot be read")

    check_device(device)
    attempt = partial(_compare, library, folder, evidence, progress)
    report = compare_with_cpu_retry(attempt, device, progress)
    is_intact = files.passed and all(check.passed for check in checks)
    diagnosis = "; ".join(filter(None, [_blame_tools(library, manifest), report.diagnosis]))
    return report.model_copy(
        update={
            "reference": f"the recorded outputs of {report.reference}",
            "checks": checks + report.checks,
            "diagnosis": diagnosis if is_intact and report.first_failure else None,
        }
    )


def _compare(
    library: Library, folder: Path, evidence: Evidence, progress: Progress, requested: str
) -> Attempt:
    with progress.step("Comparing with the original's recorded outputs"):
        from hubport.reference.workers.devices import Device

        compare, device = library.comparison(Recipe(), progress), Device(requested)
        report = compare(folder, evidence.target, lambda: evidence.recording, device)
    if device.fallback:
        progress.notice(f"The model {device.fallback}, so it ran on the CPU")
    return Attempt(report, device.used_gpu)


def _check_files(folder: Path, manifest: Manifest) -> Check:
    changed = defaultdict(list)
    for name in manifest.changed_files(folder):
        kind = next(kind for pattern, kind in _KINDS.items() if fnmatchcase(name, pattern))
        changed[kind].append(name if (folder / name).exists() else f"{name} is gone")
    faults = [f"{kind} changed ({', '.join(names)})" for kind, names in changed.items()]
    if added := find_shadowing(manifest.files, [path.name for path in folder.iterdir()]):
        faults.append(f"added files shadow or alter the model ({', '.join(added)})")
    detail = "; ".join(faults) or f"all {len(manifest.hashes)} have their recorded hash"
    return Check(name="files", passed=not faults, detail=detail)


def _check_binding(evidence: Evidence, manifest: Manifest) -> Check:
    """Catches a file that was edited together with its hash in hubport.json."""
    other = sorted({name for name, _ in evidence.files.items() ^ manifest.files.items()})
    detail = f"recorded for another {', '.join(other)}" if other else "recorded for these files"
    return Check(name="evidence", passed=not other, detail=detail)


def _blame_tools(library: Library, manifest: Manifest) -> str:
    now = library.tool_versions(verified=True)
    moved = [
        f"{name} was {manifest.tools[name]} and is {version}"
        for name, version in now.items()
        if manifest.tools.get(name, version) != version
    ]
    if moved:
        return f"the files are as converted, so a library changed the behaviour: {'; '.join(moved)}"
    return (
        "the files and the libraries are as hubport.json records them, so either this hardware "
        "computes differently or the record was edited; verify with --from"
    )
