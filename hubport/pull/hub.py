"""`hf://[datasets/]org/name[@revision][/path]`: a checkpoint in a Hub repo."""

import hashlib
import re
from pathlib import Path, PurePosixPath

from huggingface_hub import parse_hf_uri
from huggingface_hub.errors import HfUriError

from hubport.cache import cache_folder
from hubport.errors import SourceError, UsageError
from hubport.hub.client import ask_hub
from hubport.hub.download import find_original, link_files, source_files
from hubport.hub.revision import RepoType, Revision
from hubport.progress import SILENT, Progress

_FORM = "hf://[datasets/]org/name[@revision][/path]"


def pull_from_hub(location: str, progress: Progress = SILENT) -> tuple[Path, str]:
    """The local path, and the location with its revision pinned to a commit."""
    return _fetch(*find_on_hub(location, progress), progress)


def find_on_hub(location: str, progress: Progress) -> tuple[Revision, list[str], str]:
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
    link_files(at, names, folder := cache_folder("hub") / identity, progress)
    return folder / path, f"hf://{repo}@{at.commit}/{path}".rstrip("/")


def _wanted(names: list[str], path: PurePosixPath) -> list[str]:
    """What is under a folder; or a file or prefix, with the vocabulary beside it."""
    if below := [name for name in names if path in PurePosixPath(name).parents]:
        return source_files(below)
    stem = re.sub(r"(\.\w+)?\.index\.json$|\.(index|meta|data-\d+-of-\d+)$", "", str(path))
    own = [name for name in names if name == str(path) or re.match(rf"{re.escape(stem)}[.-]", name)]
    beside = [name for name in names if PurePosixPath(name).parent == path.parent]
    return sorted({*own, *source_files(beside, weights=False)}) if own else []
