"""What a release has to do for a model of hubport.yaml, found without downloading or converting.

A job's fingerprint stands for its source and options. `publish` records it in hubport.json, so the
Hub itself remembers what each model was made from, and no state is kept anywhere else.
"""

import hashlib
import json
import re
from collections.abc import Iterator
from pathlib import Path

from huggingface_hub import HfApi

from hubport.conversion.user_dir import files_of_user_dir
from hubport.errors import HubportError, UsageError
from hubport.formats.source_file import lfs_oid
from hubport.hashing import sha256_of
from hubport.hub.client import ask_hub
from hubport.hub.revision import Revision, find_main
from hubport.hub.tag import check_tag_name, find_tagged, tag_is_taken
from hubport.location import HUB_ID, local_path, scheme_of
from hubport.plugins import files_of_plugin
from hubport.progress import SILENT, Progress
from hubport.project import Job
from hubport.pull import fingerprint, fingerprint_of_own
from hubport.pull.remote import NoReleaseError, NoSuchReleaseError, NotReleasedError
from hubport.recipe import NO_TOKENIZER

UNRELEASED = (NoReleaseError, NoSuchReleaseError, NotReleasedError)

_WHERE_IT_RUNS = {"device", "reference_python"}
_COUNTED_BY_CONTENT = {"sha256", "tokenizer", "base", "plugin", "mapping", "user_dir"}
_PINNED = re.compile(r"[#&]sha256=|@[0-9a-f]{40}\b")


def job_fingerprint(repo: str, job: Job, progress: Progress = SILENT) -> str | None:
    """None if a source cannot be examined from here. Raises only if one is not released yet."""
    try:
        sources = list(_source_fingerprints(repo, job, progress))
    except UNRELEASED:
        raise
    except HubportError as failure:
        # The runner that converts may have the path or the credentials that this one lacks.
        progress.notice(f"cannot tell whether the source has changed: {failure.message}")
        return None
    if None in sources:
        return None
    # Without the defaults, so that an option added to hubport changes no fingerprint.
    options = job.recipe.model_dump(
        mode="json", exclude_defaults=True, exclude=_WHERE_IT_RUNS | _COUNTED_BY_CONTENT
    )
    if isinstance(job.recipe.mapping, dict):  # given as content, so no file stands for it
        options["mapping"] = job.recipe.mapping
    facts = [sources, options, [lfs_oid(file) or sha256_of(file) for file in _own_files(job)]]
    return hashlib.sha256(json.dumps(facts, sort_keys=True).encode()).hexdigest()


def is_published(repo: str, job: Job, fingerprint: str, progress: Progress = SILENT) -> bool:
    """Whether publishing the job would find nothing to do."""

    def look(api: HfApi) -> bool:
        main, tag = find_main(api, repo), job.delivery.tag
        return _holds(main, fingerprint) and (tag is None or find_tagged(main, tag) is not None)

    return ask_hub(f"look into {repo}", look, progress)


def tag_published(repo: str, job: Job, tag: str, progress: Progress = SILENT) -> str:
    """Tag main if it holds the job's model, and return the commit that has the tag."""
    check_tag_name(tag)
    fingerprint = job_fingerprint(repo, job, progress)
    if _may_have_moved(job):
        progress.notice(f"the source of {repo} is not pinned, and counts as it is today")
    by_converting = f"`hubport publish {repo} --tag {tag}` converts it again to compare"
    if fingerprint is None:
        raise UsageError(f"cannot tell what {repo} was made from", hint=by_converting)

    def attempt(api: HfApi) -> str:
        main = find_main(api, repo)
        tagged = find_tagged(main, tag)
        if tagged is None and _holds(main, fingerprint):
            api.create_tag(repo, tag=tag, revision=main.commit, exist_ok=True)
            tagged = find_tagged(main, tag)  # someone else may have taken the name meanwhile
        if tagged is None:
            raise UsageError(
                f"the main branch of {repo} does not hold the model of this release",
                hint=f"merge its pull request first; if there is none, {by_converting}",
            )
        if not _holds(tagged, fingerprint):
            raise tag_is_taken(tag, tagged)
        return str(tagged.commit)

    return ask_hub(f"tag {repo}", attempt, progress)


def _source_fingerprints(repo: str, job: Job, progress: Progress) -> Iterator[str | None]:
    if job.source:
        yield fingerprint(job.source, sha256=job.recipe.sha256, progress=progress)
    else:
        yield fingerprint_of_own(repo, replace=job.delivery.replace, progress=progress)
    for place in filter(None, (*job.recipe.tokenizer, job.recipe.base)):
        if place == NO_TOKENIZER:
            yield place
        else:
            is_on_hub = HUB_ID.fullmatch(place) and not local_path(place)
            yield fingerprint(f"hf://{place}" if is_on_hub else place, progress=progress)


def _may_have_moved(job: Job) -> bool:
    """Whether the source may have changed since the release was made."""
    if job.source is None:
        return True
    comes_with_release = scheme_of(job.source) in (None, "release", "gh")
    return not (comes_with_release or job.recipe.sha256 or _PINNED.search(job.source))


def _own_files(job: Job) -> list[Path]:
    """The card's template, plug-ins, and a bundle's class and inputs where they are files."""
    recipe = job.recipe
    names = (recipe.card.template, recipe.model_class, recipe.inputs)
    paths = [Path(str(name).partition(":")[0]) for name in names if name]
    paths += [path for plugin in recipe.plugin for path in files_of_plugin(plugin)]
    if isinstance(recipe.mapping, Path):
        paths.append(recipe.mapping)
    if recipe.user_dir:
        paths += [recipe.user_dir / name for name in files_of_user_dir(recipe.user_dir)]
    return [path for path in paths if path.is_file()]


def _holds(revision: Revision, fingerprint: str) -> bool:
    """Whether it was published from that job, and no one has changed the model's files since."""
    identity = revision.identity
    if identity is None or identity.job_fingerprint != fingerprint:
        return False
    written = identity.files.keys() - identity.kept
    return all(name in revision.files and revision.is_from_hubport(name) for name in written)
