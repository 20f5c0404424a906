"""Assets of a GitHub release, whole or split, which another job may still be uploading."""

import json
import os
import re
import time
from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from string import ascii_lowercase

from hubport.errors import HubportError, UsageError
from hubport.progress import Progress
from hubport.pull.github_api import Asset, Releases
from hubport.pull.remote import NoReleaseError, NoSuchReleaseError, NotReleasedError, Remote
from hubport.retry import retrying

WAIT_SECONDS = 1800
QUIET_SECONDS = 120
"""An uploader that has begun no further asset for so long is taken to be done."""
ABANDONED_SECONDS = 6 * 3600
"""An upload that began so long ago has broken off."""
_FIRST_POLL_SECONDS, _LONGEST_POLL_SECONDS = 5, 60
_NAMES_SHOWN = 10

_LOCATION = re.compile(r"gh://([\w.-]+/[\w.-]+)@(.+)/([^/]+)")
# The first letter stops at `f`, so that `.gz`, `.md` and `.pt` are not taken for parts.
_PART_SUFFIX = r"(?:[._-]?part[._-]?|\.)(\d+)|[._-]?(?:part[._-]?)?([a-f][a-z])"

_seconds_waited: defaultdict[tuple[str, str], float] = defaultdict(float)
"""By repo and tag. The bound is on all of a release's assets together, as they upload together."""


def in_this_release(location: str) -> str:
    """`release:ASSET` as a `gh://` location, from the workflow run's own event."""
    repo = os.environ.get("GITHUB_REPOSITORY")
    tag = os.environ.get("HUBPORT_RELEASE") or _tag_of_this_run()
    if not (repo and tag):
        raise NoReleaseError(
            f"{location} needs a release, and none started this run",
            hint="name one with HUBPORT_RELEASE and GITHUB_REPOSITORY, or use gh://owner/repo@tag/asset",
        )
    return f"gh://{repo}@{tag}/{location.partition(':')[2]}"


class ReleaseAsset:
    """Watches a release for one asset."""

    def __init__(self, location: str, progress: Progress, *, is_hash_known: bool = False) -> None:
        if not (found := _LOCATION.fullmatch(location)):
            raise UsageError(f"{location} does not read as gh://owner/repo@tag/asset")
        self._repo, self._tag, self._name = found.groups()
        self._releases, self._progress = Releases(self._repo), progress
        self._is_hash_known = is_hash_known
        self._parts: list[Asset] = []
        self._longest_wait = _longest_wait()
        is_asked_for = bool(os.environ.get("HUBPORT_RELEASE_WAIT"))
        self._is_expected = is_asked_for or _started_this_run(self._repo, self._tag)

    @property
    def may_lack_parts(self) -> bool:
        """Whether more parts could follow. Only a shorter last part shows that none does."""
        *others, last = self._parts
        if not others:
            return last.name != self._name
        # `split -n` makes its later parts shorter by one byte.
        return last.size >= min(part.size for part in others) - 1

    def wait_for_parts(self, *, after: HubportError | None = None) -> list[Remote]:
        """The asset, or its parts in order. `after` a fault in the last result, wait for more."""
        tried, poll, announced = self._parts, _FIRST_POLL_SECONDS, None
        while True:
            try:
                quiet_for = self._find_parts()
                if after and self._parts == tried:
                    raise NotReleasedError(
                        f"no part follows {tried[-1].name}, and {after.message}",
                        hint="check that its last part is there, and any hash that is given",
                    )
            except (NotReleasedError, NoSuchReleaseError) as lack:
                if not self._may_wait:
                    raise
                reason, longest = lack.message, self._seconds_left
            else:
                is_doubtful = self.may_lack_parts and not self._is_hash_known
                if not (is_doubtful and quiet_for < QUIET_SECONDS and self._may_wait):
                    return [self._releases.file(part) for part in self._parts]
                reason = f"another part may follow {self._parts[-1].name}"
                longest = min(QUIET_SECONDS - max(quiet_for, 0), self._seconds_left)
            if reason != announced:
                self._progress.notice(f"{reason}; waiting up to {longest:.0f} s")
            time.sleep(pause := min(poll, longest))
            _seconds_waited[self._repo, self._tag] += pause
            poll, announced = min(2 * poll, _LONGEST_POLL_SECONDS), reason

    @property
    def _seconds_left(self) -> float:
        return self._longest_wait - _seconds_waited[self._repo, self._tag]

    @property
    def _may_wait(self) -> bool:
        return self._is_expected and self._seconds_left > 0

    def _find_parts(self) -> float:
        """Find the parts, or raise if any is missing. Returns the seconds since the last upload."""
        assets = retrying(partial(self._releases.assets, self._tag), self._progress)
        release = f"the release {self._tag} of {self._repo}"
        numbered = _numbered_parts(self._name, assets)
        parts = [part for _, part in numbered]
        if not parts:
            raise NotReleasedError(
                f"{release} has no asset {self._name}",
                hint=f"it has {_names(assets) or 'none yet'}",
            )
        if unfinished := [part for part in parts if part.state != "uploaded"]:
            self._is_expected = _age(unfinished) < ABANDONED_SECONDS
            raise NotReleasedError(
                f"the upload of {_names(unfinished)} to {release} has not finished",
                hint="if it broke off, delete the asset and upload it again",
            )
        numbers = [number for number, _ in numbered]
        if numbers not in (list(range(len(parts))), list(range(1, len(parts) + 1))):
            raise NotReleasedError(
                f"a part of {self._name} is missing or doubled among {_names(parts)}"
            )
        self._parts = parts
        return _age(assets)


def _tag_of_this_run() -> str | None:
    event = os.environ.get("GITHUB_EVENT_PATH")
    release = json.loads(Path(event).read_bytes()).get("release") if event else None
    ref = os.environ.get("GITHUB_REF", "")
    pushed = ref.removeprefix("refs/tags/") if ref.startswith("refs/tags/") else None
    return (release or {}).get("tag_name") or pushed


def _started_this_run(repo: str, tag: str) -> bool:
    return (
        os.environ.get("GITHUB_EVENT_NAME") in ("release", "push")
        and repo.lower() == os.environ.get("GITHUB_REPOSITORY", "").lower()
        and tag == _tag_of_this_run()
    )


def _longest_wait() -> float:
    seconds = os.environ.get("HUBPORT_RELEASE_WAIT", "").strip() or str(WAIT_SECONDS)
    if not seconds.isdecimal():
        raise UsageError(
            f"HUBPORT_RELEASE_WAIT is {seconds!r}, and not a whole number of seconds",
            hint="0 turns the wait off",
        )
    is_pull_request = os.environ.get("GITHUB_EVENT_NAME", "").startswith("pull_request")
    return 0 if is_pull_request else int(seconds)


def _age(assets: Sequence[Asset]) -> float:
    """The seconds since the last of them changed."""
    return time.time() - max(asset.updated_at for asset in assets).timestamp()


def _names(assets: Sequence[Asset]) -> str:
    more = f" and {len(assets) - _NAMES_SHOWN} more" if assets[_NAMES_SHOWN:] else ""
    return ", ".join(asset.name for asset in assets[:_NAMES_SHOWN]) + more


def _numbered_parts(name: str, assets: Sequence[Asset]) -> list[tuple[int, Asset]]:
    """The asset itself, or else its parts as `split` names them: `.part-aa`, `.001` and so on."""
    if whole := [(0, asset) for asset in assets if asset.name == name]:
        return whole
    pattern = re.compile(f"{re.escape(name)}(?:{_PART_SUFFIX})")
    matches = ((pattern.fullmatch(asset.name), asset) for asset in assets)
    numbered = [(_number(found[1] or found[2]), asset) for found, asset in matches if found]
    return sorted(numbered, key=lambda each: each[0])


def _number(mark: str) -> int:
    """`aa` is 1 and not 0, so that a series which starts at `ab` is seen to lack a part."""
    if mark.isdigit():
        return int(mark)
    return 1 + 26 * ascii_lowercase.index(mark[0]) + ascii_lowercase.index(mark[1])
