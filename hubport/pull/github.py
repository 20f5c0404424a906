"""Assets of a GitHub release, private or public, whole or split."""

import json
import os
import re
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from string import ascii_lowercase
from typing import Any
from urllib.parse import quote

from hubport.errors import NetworkError, UsageError
from hubport.location import safe_name
from hubport.progress import Progress
from hubport.pull.http import HttpFile, get
from hubport.pull.remote import NoReleaseError, NotReleasedError, Remote, TransientError
from hubport.pull.store import persist

_LOCATION = re.compile(r"gh://([\w.-]+/[\w.-]+)@(.+)/([^/]+)")
# Letters stop at `f`, so that `.gz`, `.md` and `.pt` are no parts.
_PART_SUFFIX = r"(?:[._-]?part[._-]?|\.)(\d+)|[._-]?(?:part[._-]?)?([a-f][a-z])"


@dataclass(frozen=True)
class Asset(HttpFile):
    digest: str | None = None

    def content_id(self) -> str | None:
        return self.digest


def in_this_release(location: str) -> str:
    """`release:ASSET` as a `gh://` location, from the workflow run's own event."""
    repo, tag = os.environ.get("GITHUB_REPOSITORY"), None
    if event := os.environ.get("GITHUB_EVENT_PATH"):
        tag = (json.loads(Path(event).read_bytes()).get("release") or {}).get("tag_name")
    if tag is None and (ref := os.environ.get("GITHUB_REF", "")).startswith("refs/tags/"):
        tag = ref.removeprefix("refs/tags/")
    tag = os.environ.get("HUBPORT_RELEASE") or tag
    if not (repo and tag):
        raise NoReleaseError(
            f"{location} needs a release, and none started this run",
            hint="name one with HUBPORT_RELEASE and GITHUB_REPOSITORY, or use gh://owner/repo@tag/asset",
        )
    return f"gh://{repo}@{tag}/{location.partition(':')[2]}"


def release_asset(location: str, progress: Progress) -> list[Remote]:
    """The asset, or its parts in order."""
    if not (found := _LOCATION.fullmatch(location)):
        raise UsageError(f"{location} does not read as gh://owner/repo@tag/asset")
    repo, tag, name = found.groups()
    releases = f"{os.environ.get('GITHUB_API_URL', 'https://api.github.com')}/repos/{repo}/releases"
    token = (os.environ.get("GH_TOKEN") or os.environ.get("GITHUB_TOKEN", "")).strip()
    login = {"Authorization": f"Bearer {token}"} if token else {}

    def list_assets() -> dict[str, Any]:
        with get(f"{releases}/tags/{quote(tag, safe='')}", login) as response:
            try:
                return {each["name"]: each for each in json.loads(response.read())["assets"]}
            except (ValueError, LookupError, TypeError):
                raise NetworkError(f"{releases} did not answer as GitHub does") from None

    try:
        assets = persist(list_assets, progress)
    except TransientError:
        raise
    except NetworkError as failure:
        hint = "check the tag; a private repo needs GITHUB_TOKEN"
        raise NetworkError(failure.message, hint=hint) from None
    parts = [name] if name in assets else _parts_of(name, assets)
    if not parts:
        raise NotReleasedError(
            f"the release {tag} of {repo} has no asset {name}",
            hint=f"it has {', '.join(assets) or 'none yet'}",
        )
    headers = login | {"Accept": "application/octet-stream"}
    return [
        Asset(f"{releases}/assets/{assets[p]['id']}", headers, safe_name(p), _digest(assets[p]))
        for p in parts
    ]


def _digest(asset: dict[str, Any]) -> str:
    """An older asset has none. Its content cannot be replaced without a new id."""
    return asset.get("digest") or repr([asset.get(key) for key in ("id", "size", "updated_at")])


def _parts_of(name: str, assets: Collection[str]) -> list[str]:
    """As `split` names them: `.part-aa`, `.001` and the like. One missing in between is refused."""
    matches = (re.fullmatch(f"{re.escape(name)}(?:{_PART_SUFFIX})", asset) for asset in assets)
    numbered = sorted((_number(found[1] or found[2]), found[0]) for found in matches if found)
    numbers, parts = [number for number, _ in numbered], [part for _, part in numbered]
    if numbers not in (list(range(len(parts))), list(range(1, len(parts) + 1))):
        raise NotReleasedError(f"a part of {name} is missing or doubled among {', '.join(parts)}")
    return parts


def _number(mark: str) -> int:
    """`aa` is 1, so that a series which starts at `ab` starts too late."""
    if mark.isdigit():
        return int(mark)
    return 1 + 26 * ascii_lowercase.index(mark[0]) + ascii_lowercase.index(mark[1])
