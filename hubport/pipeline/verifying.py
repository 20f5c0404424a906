"""Checks a folder or a Hub repo, against the original or against its recorded outputs."""

from dataclasses import dataclass
from pathlib import Path

from hubport.errors import UsageError
from hubport.location import HUB_ID, Location
from hubport.manifest import MANIFEST_NAME, Manifest, Summary
from hubport.parity.report import Report
from hubport.pipeline.planning import DEFAULT_RECIPE, plan
from hubport.pipeline.proving import check_device, run_original
from hubport.plugins import require_plugin
from hubport.progress import SILENT, Progress
from hubport.recipe import MODEL_FLAGS, NO_TOKENIZER, Recipe


@dataclass(frozen=True)
class Verification:
    model: Summary
    report: Report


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
    if source or not Path(target).is_dir():  # a folder at hand may have only hashes to check
        check_device(recipe.device)
    if comment and pr is None:
        raise UsageError("--comment posts on a pull request", hint="name one with --pr")
    with progress.step(f"Opening {target}"):
        folder = _converted_folder(target, revision, pr, progress)
    if source is None:
        result = _against_record(folder, target, recipe, progress)
    else:
        result = _against_original(folder, source, recipe, progress)
    if pr is None:
        return result
    from hubport.hub.comment import post_result
    from hubport.hub.merging import check_merge

    repo, commit = str(target), folder.name  # a snapshot is named after its commit
    report = result.report.with_checks(check_merge(repo, pr, commit, progress))
    if comment:
        post_result(repo, pr, commit, result.model, report, progress)
    return Verification(result.model, report)


def _against_record(
    folder: Path, target: Location, recipe: Recipe, progress: Progress
) -> Verification:
    from hubport.pipeline.rechecking import recheck

    if recipe.model_dump(exclude_defaults=True, exclude={"device"}):
        raise UsageError("only --device applies without the original", hint="name it with --from")
    if (manifest := Manifest.find(folder)) is None:
        raise UsageError(
            f"{target} has no {MANIFEST_NAME}, and so no recorded outputs",
            hint="name the original with --from, or an open pull request with --pr",
        )
    return Verification(manifest.model, recheck(folder, manifest, recipe.device, progress))


def _against_original(
    folder: Path, source: Location, recipe: Recipe, progress: Progress
) -> Verification:
    if manifest := Manifest.find(folder):
        if manifest.model.plugin:
            require_plugin(manifest.model.plugin, recipe.plugin, Path(source))
        recipe = _as_converted(recipe, manifest.model)
        if not any(folder.glob("tokenizer*")) and not manifest.model.has_tokenizer:
            recipe = recipe.model_copy(update={"tokenizer": (NO_TOKENIZER,)})
    output = plan(source, recipe, progress)
    with run_original(output, progress) as original:
        report = original.judge(folder)
        return Verification(original.summary(report), report)


def _as_converted(recipe: Recipe, model: Summary) -> Recipe:
    """Fill in the choices that the folder was converted with, where the user made none."""
    recorded = {key: model.flags[key] for key in MODEL_FLAGS & model.flags.keys()}
    recorded["dtype"] = model.rounded_to or model.overridden.get("dtype")
    chosen = {key: value for key, value in recorded.items() if not getattr(recipe, key)}
    return Recipe(**dict(recipe) | chosen)


def _converted_folder(
    target: Location, revision: str | None, pr: int | None, progress: Progress
) -> Path:
    if Path(target).is_dir() and revision is None and pr is None:
        return Path(target)
    if not HUB_ID.fullmatch(str(target)):
        raise UsageError(f"{target} is neither a folder nor a Hub repo such as org/model")
    from hubport.hub.download import download_model

    return download_model(str(target), revision=revision, pr=pr, progress=progress)
