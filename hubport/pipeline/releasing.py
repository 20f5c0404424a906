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
from pydantic import ValidationError

from hubport.conversion.user_dir import files_of_user_dir
from hubport.errors import HubportError, UsageError
from hubport.formats.source_file import lfs_oid
from hubport.hashing import sha256_of
from hubport.hub.account import find_account
from hubport.hub.client import ask_hub
from hubport.hub.merging import find_obstacle
from hubport.hub.ownership import find_own_pull_requests
from hubport.hub.push import Pushed
from hubport.hub.revision import Revision, find_main
from hubport.hub.tag import check_tag_name, find_tagged, tag_is_taken
from hubport.location import HUB_ID, local_path, scheme_of
from hubport.manifest import MANIFEST_NAME, Manifest
from hubport.plugins import files_of_plugin
from hubport.progress import SILENT, Progress
from hubport.project import Job
from hubport.pull import fingerprint, fingerprint_of_own
from hubport.pull.remote import NoReleaseError, NoSuchReleaseError, NotReleasedError
from hubport.recipe import NO_TOKENIZER

UNRELEASED = (NoReleaseError, NoSuchReleaseError, NotReleasedError)

_WHERE_IT_RUNS = {"device", "reference_python", "keep_failed"}
_COUNTED_BY_CONTENT = {"sha256", "tokenizer", "base", "plugin", "mapping", "user_dir", "texts"}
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


def find_published(
    main: Revision, job: Job, fingerprint: str, progress: Progress = SILENT
) -> tuple[Manifest, Pushed] | None:
    """The job's model, if main or a finished pull request of ours has it and nothing is to do."""

    def look(api: HfApi) -> tuple[Manifest, Pushed] | None:
        if _holds(main, fingerprint) and main.has_its_attachments():
            return _published(main, None)
        account = None if job.delivery.direct else find_account(api)
        for each in find_own_pull_requests(api, main.repo, account) if account else ():
            head = main.at(each.ref)
            if each.is_new or not (head.identity and _holds(head, fingerprint)):
                continue
            files = head.identity.files
            unlike_main = [name for name in files if head.blob_id(name) != main.blob_id(name)]
            if head.has_its_attachments() and not find_obstacle(each, files, unlike_main, main):
                return _published(head, each.url)
        return None

    # The results on a user's own texts are not stored, and a tag is given by the push.
    if job.delivery.again or job.delivery.tag or job.recipe.texts:
        return None
    return ask_hub(f"look into {main.repo}", look, progress)


def _published(revision: Revision, url: str | None) -> tuple[Manifest, Pushed] | None:
    try:
        manifest = Manifest.model_validate_json(revision.read(MANIFEST_NAME))
    except ValidationError:  # someone has edited it, and publishing again mends that
        return None
    return manifest, Pushed(changed=False, pr_url=url, commit=revision.commit)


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
    """The card's files, plug-ins, and a bundle's class and inputs where they are files."""
    recipe = job.recipe
    names = (recipe.card.template, recipe.model_class, recipe.inputs)
    paths = [Path(str(name).partition(":")[0]) for name in names if name]
    paths += filter(None, (recipe.card.readme, *recipe.card.files))
    paths += [path for plugin in recipe.plugin for path in files_of_plugin(plugin)]
    if isinstance(recipe.mapping, Path):
        paths.append(recipe.mapping)
    if recipe.texts and recipe.publish_texts:
        paths += [recipe.texts, *sorted(recipe.texts.rglob("*"))]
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
