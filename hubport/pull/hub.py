"""`hf://[datasets/]org/name[@revision][/path]`: a checkpoint in a Hub repo."""

import hashlib
import json
import posixpath
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path, PurePosixPath

from huggingface_hub import parse_hf_uri
from huggingface_hub.errors import HfUriError, RevisionNotFoundError

from hubport.errors import SourceError, UsageError
from hubport.hub.client import ask_hub
from hubport.hub.download import find_original, link_files, links_folder, source_files
from hubport.hub.revision import RepoType, Revision
from hubport.manifest import MANIFEST_NAME
from hubport.progress import SILENT, Progress

_FORM = "hf://[datasets/]org/name[@revision][/path]"


def pull_from_hub(location: str, progress: Progress = SILENT) -> tuple[Path, str]:
    """The local path, and the location with its revision pinned to a commit."""
    return _fetch(*_find(location, progress), progress)


def _find(location: str, progress: Progress) -> tuple[Revision, list[str], str]:
    """The revision, the files of it that the checkpoint needs, and its path among them."""
    repo_type, repo, revision, path = _parse(location)
    at = ask_hub(
        f"look into {repo}", lambda api: Revision.fetch(api, repo, revision, repo_type), progress
    )
    if not (names := _wanted(list(at.files), PurePosixPath(path))):
        raise SourceError(f"{location} holds no checkpoint", hint="name an archive by its path")
    return at, names, path


def pull_own_checkpoint(
    repo: str, *, replace: bool, progress: Progress = SILENT
) -> tuple[Path, str]:
    """The same for a repo that is to receive the conversion of its own checkpoint."""
    main, names = find_original(repo, replace=replace, progress=progress)
    return _fetch(main, names, "", progress)


def _parse(location: str) -> tuple[RepoType, str, str, str]:
    try:
        uri = parse_hf_uri(location)
    except HfUriError as error:
        raise UsageError(f"{location} does not read as {_FORM}: {error.msg}") from None
    if uri.type == "model" or uri.type == "dataset":
        return uri.type, uri.id, uri.revision or "main", uri.path_in_repo
    if uri.is_bucket:
        command = f"hf buckets sync hf://buckets/{uri.id} FOLDER"
    else:
        at = f" --revision {uri.revision}" if uri.revision else ""
        command = f"hf download {uri.id} --repo-type {uri.type}{at} --local-dir FOLDER"
    raise UsageError(
        f"{location} is in a {uri.type}, and hubport pulls only from model and dataset repos",
        hint=f"run `{command}`, and give {PurePosixPath('FOLDER', uri.path_in_repo)} as the source",
    )


def _fetch(at: Revision, names: list[str], path: str, progress: Progress) -> tuple[Path, str]:
    repo = at.repo if at.repo_type == "model" else f"datasets/{at.repo}"
    # A folder of its own, because the Hub's snapshot also shows whatever else was ever fetched.
    identity = hashlib.sha256(repr((repo, at.commit, names)).encode()).hexdigest()
    link_files(at, names, folder := links_folder() / identity, progress)
    return folder / path, f"hf://{repo}@{at.commit}/{path}".rstrip("/")


def _wanted(names: list[str], path: PurePosixPath) -> list[str]:
    """What is under a folder; or a file or prefix, with the vocabulary beside it."""
    if below := [name for name in names if path in PurePosixPath(name).parents]:
        return source_files(below)
    stem = re.sub(r"(\.\w+)?\.index\.json$|\.(index|meta|data-\d+-of-\d+)$", "", str(path))
    own = [name for name in names if name == str(path) or re.match(rf"{re.escape(stem)}[.-]", name)]
    beside = [name for name in names if PurePosixPath(name).parent == path.parent]
    return sorted({*own, *source_files(beside, weights=False)}) if own else []


def blobs_at(location: str, progress: Progress) -> dict[str, str] | None:
    """The ids of the checkpoint's files. Unlike the commit, they outlast a new card."""
    at, names, path = _find(location, progress)
    return _if_known({posixpath.relpath(name, path or "."): at.blob_id(name) for name in names})


def blobs_of_own(repo: str, *, replace: bool, progress: Progress) -> dict[str, str] | None:
    main, _ = find_original(repo, replace=replace, progress=progress)
    blobs = ask_hub(f"look into {repo}", lambda _: _without_conversions(main), progress)
    return _if_known({name: blobs[name] for name in source_files(blobs)})


def _without_conversions(at: Revision) -> dict[str, str | None]:
    """The authors' files, with any that hubport has overwritten (config.json) as they were."""
    written = set(filter(at.is_from_hubport, at.files))
    blobs = {name: at.blob_id(name) for name in at.files.keys() - written - {MANIFEST_NAME}}
    if written and (commit := _converted_from(at)):
        with suppress(RevisionNotFoundError):  # the history was squashed
            before = _without_conversions(Revision.fetch(at.api, at.repo, commit))
            blobs |= {name: before[name] for name in written & before.keys()}
    return blobs


def _converted_from(at: Revision) -> str | None:
    """The earlier commit of the same repo that its hubport.json names as the source."""
    pulled = json.loads(at.read(MANIFEST_NAME)).get("pulled") or {}
    found = re.fullmatch(rf"hf://{re.escape(at.repo)}@([0-9a-f]{{40}})", pulled.get("location", ""))
    return found[1] if found else None


def _if_known(blobs: Mapping[str, str | None]) -> dict[str, str] | None:
    known = {name: blob for name, blob in blobs.items() if blob}
    return known if len(known) == len(blobs) else None
