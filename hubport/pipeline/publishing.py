"""A checkpoint, or a folder that `convert` wrote, becomes one commit on the Hub."""

import os
import shutil
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from huggingface_hub import constants

from hubport.errors import SourceError, UnprovedError, UsageError
from hubport.hub.card import write_card
from hubport.hub.collection import add_to_collection
from hubport.hub.description import render_description
from hubport.hub.download import holds_checkpoint, holds_model
from hubport.hub.preflight import check_push
from hubport.hub.push import Pushed, push
from hubport.hub.revision import Revision
from hubport.hub.tag import check_tag_is_free
from hubport.location import Location, local_path
from hubport.manifest import Manifest
from hubport.pipeline.converting import check_recipe
from hubport.pipeline.planning import DEFAULT_RECIPE, plan, plan_in_place
from hubport.pipeline.releasing import find_published, job_fingerprint
from hubport.pipeline.workspace import Workspace, workspace_for
from hubport.progress import SILENT, Progress
from hubport.project import Job
from hubport.pull import pull
from hubport.recipe import CardOptions, Delivery, Recipe

_DEFAULT_DELIVERY = Delivery()


@dataclass(frozen=True)
class Publication:
    manifest: Manifest
    pushed: Pushed


def publish(
    repo: str,
    source: Location | None = None,
    recipe: Recipe = DEFAULT_RECIPE,
    delivery: Delivery = _DEFAULT_DELIVERY,
    *,
    progress: Progress = SILENT,
) -> Publication:
    """Publish in one commit. Without a `source`, convert the checkpoint that `repo` holds."""
    card = recipe.card
    if source and (here := local_path(source)) and (converted := Manifest.find(here)):
        # A converted folder needs no device and no torch, and has card metadata of its own.
        card = CardOptions(**converted.card | card.model_dump(exclude_defaults=True))
    else:
        check_recipe(recipe)
    main = check_push(repo, card, delivery, progress)
    # Not preflight's fingerprint: a release asset may have been replaced since it ran.
    job = Job(
        os.fspath(source) if source else None,
        recipe.model_copy(update={"card": card}),
        delivery,
        {},
    )
    is_in_place = source is None and holds_checkpoint(main.files)
    fingerprint = (
        job_fingerprint(repo, job, progress) if delivery.fingerprint or is_in_place else None
    )
    if (
        is_in_place
        and fingerprint
        and (earlier := find_published(main, job, fingerprint, progress))
    ):
        publication = Publication(*earlier)
    else:
        publication = _convert_and_push(main, source, recipe, delivery, fingerprint, progress)
    if card.collection and not delivery.dry_run:
        add_to_collection(repo, card.collection, progress)
    return publication


def _convert_and_push(
    main: Revision,
    source: Location | None,
    recipe: Recipe,
    delivery: Delivery,
    fingerprint: str | None,
    progress: Progress,
) -> Publication:
    repo, verb = main.repo, "Update" if holds_model(main.files) else "Add"
    with workspace_for(f"{constants.ENDPOINT}/{repo}", progress) as workspace:
        manifest, adopted = _prepare(repo, source, workspace, recipe, delivery, progress)
        _check_proved(manifest.verdict == "passed", delivery)
        if adopted:
            _check_conversion_flags(recipe, manifest, progress)
        if fingerprint:
            manifest = manifest.model_copy(update={"job_fingerprint": fingerprint})
        manifest = write_card(manifest, workspace.folder, recipe.card, adopted, progress, main)
        title = f"{verb} {manifest.model.architecture}, converted from {manifest.model.origin}"
        pushed = push(
            workspace.folder,
            repo,
            delivery,
            title=delivery.message or title,
            describe=partial(render_description, manifest, repo),
            progress=progress,
        )
    if delivery.direct and pushed.changed and pushed.commit and manifest.parity:
        # The commit's own description cannot hold its hash.
        progress.notice(f"To check it again: hubport verify {repo} --revision {pushed.commit}")
    return Publication(manifest, pushed)


def _prepare(
    repo: str,
    source: Location | None,
    workspace: Workspace,
    recipe: Recipe,
    delivery: Delivery,
    progress: Progress,
) -> tuple[Manifest, Path | None]:
    """Fill the workspace. Also returns the folder that the model is from, if it was converted."""
    if source and (here := local_path(source)) and (converted := Manifest.find(here)):
        # No error: a release job has the checkpoint's hash in hubport.yaml, and only the folder.
        if recipe.sha256:
            progress.notice(
                f"--sha256 is not checked: {here} is converted already, "
                "and is checked against its own hashes"
            )
        return _adopt(here, converted, workspace, progress), here
    _check_proved(recipe.verify, delivery)
    check_tag = partial(check_tag_is_free, repo, delivery.tag, progress)
    if source is None:
        output = plan_in_place(repo, recipe, progress, replace_weights=delivery.replace)
        return workspace.convert(output, check_tag), None
    pulled = pull(source, sha256=recipe.sha256, progress=progress)
    if converted := Manifest.find(pulled.path):
        return _adopt(pulled.path, converted, workspace, progress), pulled.path
    return workspace.convert(plan(pulled, recipe, progress), check_tag), None


def _check_conversion_flags(recipe: Recipe, converted: Manifest, progress: Progress) -> None:
    """A release job has the same options for `convert` and for this step, which is no fault."""
    if recipe.texts:
        progress.notice("--texts is not run: the source is converted already")
    if recipe.generation and recipe.generation != converted.model.flags.get("generation"):
        raise UsageError(
            "the source was converted with other defaults than --generation gives",
            hint="convert the checkpoint again, with these",
        )


def _check_proved(is_proved: bool, delivery: Delivery) -> None:
    if not (is_proved or delivery.allow_unverified):
        raise UnprovedError(
            "the model is unverified, so it is not published",
            hint="--allow-unverified publishes it, with a card that says so",
        )


def _adopt(source: Path, manifest: Manifest, workspace: Workspace, progress: Progress) -> Manifest:
    """Link an earlier conversion into the workspace, so that a new card leaves it untouched."""
    if source.resolve().is_relative_to(workspace.root.resolve()):
        raise UsageError(f"{source} is hubport's own scratch space", hint="publish a copy of it")
    with progress.step("Checking the folder's hashes"):
        if changed := manifest.changed_files(source):
            raise SourceError(
                f"changed since {source} was converted: {', '.join(changed)}",
                hint="its verdict no longer holds; convert the checkpoint again",
            )
    workspace.clear()
    for name in manifest.hashes:
        (link := workspace.folder / name).parent.mkdir(parents=True, exist_ok=True)
        try:
            link.symlink_to((source / name).resolve())
        except OSError:
            shutil.copyfile(source / name, link)
    return manifest
