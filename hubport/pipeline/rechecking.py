"""A converted folder against its own record: the hashes, then the original's recorded outputs."""

from collections import defaultdict
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path

from hubport.hub.changes import find_shadowing
from hubport.manifest import EVIDENCE_NAME, Manifest
from hubport.parity.cpu_retry import Attempt, compare_with_cpu_retry
from hubport.parity.evidence import Evidence
from hubport.parity.report import Check, Report, failing_as
from hubport.pipeline.proving import check_device
from hubport.progress import Progress
from hubport.recipe import Recipe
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


def recheck(folder: Path, manifest: Manifest, device: str, progress: Progress) -> Report:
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

        compare, device = library.comparison(Recipe()), Device(requested)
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
