"""A checkpoint becomes a folder that is ready to push."""

from collections.abc import Callable, Mapping
from contextlib import nullcontext
from pathlib import Path

from hubport.conversion.mapping_file import MappingFile
from hubport.hashing import Hasher, sha256_of
from hubport.hub.card import check_card_options, check_edits, write_card
from hubport.hub.plot import render_plot
from hubport.location import Location
from hubport.manifest import EVIDENCE_NAME, PLOT_NAME, Manifest, Summary
from hubport.output import Output
from hubport.parity.evidence import Evidence
from hubport.parity.report import Check, Report
from hubport.pipeline import failed_folders
from hubport.pipeline.hashes import Hashes
from hubport.pipeline.planning import DEFAULT_RECIPE, plan, plan_in_place
from hubport.pipeline.proving import (
    Original,
    ParityError,
    check_device,
    check_parity_flags,
    run_original,
)
from hubport.pipeline.room import check_disk
from hubport.progress import SILENT, Progress
from hubport.pull import pull
from hubport.recipe import Recipe
from hubport.reference.workers.recording import Recording
from hubport.staging import check_output, staged

CheckFiles = Callable[[Mapping[str, str]], None]
"""Is given the SHA-256 of each written file by its name, and raises to stop the conversion."""


def inspect(
    source: Location, recipe: Recipe = DEFAULT_RECIPE, *, progress: Progress = SILENT
) -> Summary:
    """Say what `source` is and what it would become, without reading its tensors."""
    pulled = pull(source, sha256=recipe.sha256, progress=progress)
    manifest = Manifest.find(pulled.path)
    return manifest.model if manifest else plan(pulled, recipe, progress, may_run=False).summary()


def convert(
    source: Location,
    out: Location,
    recipe: Recipe = DEFAULT_RECIPE,
    *,
    progress: Progress = SILENT,
    hashes: Hashes | None = None,
) -> Manifest:
    """Convert, verify and write the card. After any error, `out` is as it was.

    `hashes` has no effect, and is accepted for programs that pass it.
    """
    check_recipe(recipe)
    pulled = pull(source, sha256=recipe.sha256, progress=progress)
    (hasher := Hasher()).start_on_largest(pulled.path)
    return run_conversion(plan(pulled, recipe, progress), Path(out), progress, hasher=hasher)


def convert_in_place(
    repo: str,
    out: Location,
    recipe: Recipe = DEFAULT_RECIPE,
    *,
    replace: bool = False,
    progress: Progress = SILENT,
) -> Manifest:
    """Convert the checkpoint that a Hub repo holds, for publishing to that same repo."""
    check_recipe(recipe)
    output = plan_in_place(repo, recipe, progress, replace_weights=replace)
    return run_conversion(output, Path(out), progress)


def check_recipe(recipe: Recipe) -> None:
    """What can be refused before anything is downloaded or written."""
    check_card_options(recipe.card)
    if recipe.mapping is not None:
        MappingFile.read(recipe.mapping)
    if recipe.verify:
        check_device(recipe.device)
    check_parity_flags(recipe)


def run_conversion(
    output: Output,
    out: Path,
    progress: Progress,
    before_parity: CheckFiles = lambda _: None,
    *,
    hasher: Hasher | None = None,
) -> Manifest:
    recipe, sources = output.recipe, output.conversion.sources
    intact = check_output(out, sources.values())
    check_edits(out, recipe.card)
    check_disk(output, out)
    # The original starts first, and loads while the tensors stream.
    can_verify = recipe.verify and output.conversion.reference
    running = run_original(output, progress) if can_verify else nullcontext()
    with running as original, staged(out) as folder:
        hashes = (hasher or Hasher()).start(sources)
        files = output.write(folder, progress)
        before_parity(files)

        def add_other_formats(recording: Recording | None) -> list[Check]:
            checks, target = [], output.conversion.target
            for name in dict.fromkeys(recipe.also):
                add = output.library.other_formats[name]
                written, more = add(folder, target, recipe, recording, progress)
                files.update(written)
                checks += more
            return checks

        report = None
        if original:
            report = _passed(original, original.judge(folder, add_other_formats), folder)
        else:
            add_other_formats(None)
        model = original.summary(report) if original and report else output.summary()
        manifest = Manifest(
            verdict="passed" if report else "unverified",
            warnings=model.warnings,
            tools=output.library.tool_versions(verified=report is not None),
            pulled=output.pulled,
            sources=hashes.result(),
            files=files,
            kept=sorted(output.kept),
            model=model,
            attachments=_attach(folder, files, original, report) if original and report else {},
            parity=report,
        )
        manifest = write_card(manifest, folder, recipe.card, out, progress)
        check_output(out, sources.values(), intact)  # a long run gives time to put files there
    return manifest


def _attach(
    folder: Path, files: dict[str, str], original: Original, report: Report
) -> dict[str, str]:
    """Write what lets others see the proof and repeat it."""
    target = original.output.conversion.target
    contents = {PLOT_NAME: render_plot(report).encode()}
    if original.output.library.leaves_evidence:
        contents[EVIDENCE_NAME] = Evidence.of(files, target, original.recording).to_bytes()
    for name, content in contents.items():
        (folder / name).write_bytes(content)
    return {name: sha256_of(folder / name) for name in sorted(contents)}


def _passed(original: Original, report: Report, folder: Path) -> Report:
    if report.verdict == "passed":
        return report
    report = original.diagnosed(report, folder)
    model = original.summary(report)
    if place := original.output.recipe.keep_failed:
        failed_folders.keep(folder, place, model, report)
        original.progress.notice(f"The folder that failed is kept in {place}")
    raise ParityError(model, report)
