"""`hf://org/name[@revision][/path]`: a checkpoint in a Hub repo."""

import hashlib
import re
from pathlib import Path, PurePosixPath
from urllib.parse import unquote

from hubport.cache import cache_folder
from hubport.errors import SourceError, UsageError
from hubport.hub.client import check_repo_id
from hubport.hub.download import find_original, link_files, source_files
from hubport.hub.retry import insisting
from hubport.hub.revision import Revision
from hubport.progress import SILENT, Progress

_LOCATION = re.compile(r"hf://([^/@]+/[^/@]+)(?:@(refs/pr/\d+|[^/]+))?(?:/(.*?))?/?")


def pull_from_hub(location: str, progress: Progress = SILENT) -> tuple[Path, str]:
    """The local path, and the location with its revision pinned to a commit."""
    if not (found := _LOCATION.fullmatch(location)):
        raise UsageError(f"{location} does not read as hf://org/name[@revision][/path]")
    repo, revision, path = found[1], unquote(found[2] or "main"), found[3] or ""
    check_repo_id(repo)
    at = insisting(f"look into {repo}", lambda api: Revision.fetch(api, repo, revision), progress)
    names = _wanted(list(at.files), PurePosixPath(path))
    if not names:
        raise SourceError(f"{location} holds no checkpoint", hint="name an archive by its path")
    return _fetch(at, names, path, progress)


def pull_own_checkpoint(
    repo: str, *, replace: bool, progress: Progress = SILENT
) -> tuple[Path, str]:
    """The same for a repo that is to receive the conversion of its own checkpoint."""
    main, names = find_original(repo, replace=replace, progress=progress)
    return _fetch(main, names, "", progress)


def _fetch(at: Revision, names: list[str], path: str, progress: Progress) -> tuple[Path, str]:
    # A folder of its own, because the Hub's snapshot also shows whatever else was ever fetched.
    identity = hashlib.sha256(repr((at.repo, at.commit, names)).encode()).hexdigest()
    link_files(at, names, folder := cache_folder("hub") / identity, progress)
    return folder / path, f"hf://{at.repo}@{at.commit}/{path}".rstrip("/")


def _wanted(names: list[str], path: PurePosixPath) -> list[str]:
    """What is under a folder; or a file or prefix, with the vocabulary beside it."""
    if below := [name for name in names if path in PurePosixPath(name).parents]:
        return source_files(below)
    stem = re.sub(r"(\.\w+)?\.index\.json$|\.(index|meta|data-\d+-of-\d+)$", "", str(path))
    own = [name for name in names if name == str(path) or re.match(rf"{re.escape(stem)}[.-]", name)]
    beside = [name for name in names if PurePosixPath(name).parent == path.parent]
    return sorted({*own, *source_files(beside, weights=False)}) if own else []
