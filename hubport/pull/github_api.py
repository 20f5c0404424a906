"""GitHub's REST API, as far as releases need it, and its rate limits."""

import json
import os
import time
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import count
from typing import TypeVar
from urllib.parse import quote

import httpx2
from pydantic import BaseModel, TypeAdapter, ValidationError

from hubport.errors import NetworkError
from hubport.location import public_form, safe_name
from hubport.pull.http import HttpFile, get, refusal
from hubport.pull.remote import ATTEMPTS, NoSuchReleaseError, TransferError

LONGEST_RATE_LIMIT_SECONDS = 300
_SECONDARY_LIMIT_SECONDS = 60
"""The wait that GitHub's docs ask for when a refusal names none. It doubles at each refusal."""
_PAGE_SIZE = 100
_LONGEST_REASON = 300

Answer = TypeVar("Answer")


class Asset(BaseModel, frozen=True):
    id: int
    name: str
    size: int = 0
    state: str = "uploaded"
    """`starter` or `open` during the upload, and for ever if that breaks off."""
    digest: str | None = None
    updated_at: datetime = datetime.fromtimestamp(0, UTC)


class _Release(BaseModel):
    id: int | None = None
    assets: list[Asset]


@dataclass(frozen=True)
class AssetFile(HttpFile):
    digest: str | None = None

    def content_id(self) -> str | None:
        return self.digest


class Releases:
    """The releases of one repo."""

    def __init__(self, repo: str) -> None:
        api = os.environ.get("GITHUB_API_URL", "https://api.github.com")
        token = (os.environ.get("GH_TOKEN") or os.environ.get("GITHUB_TOKEN", "")).strip()
        self._url = f"{api}/repos/{repo}/releases"
        self._login = {"Authorization": f"Bearer {token}"} if token else {}

    def assets(self, tag: str) -> list[Asset]:
        release = self._ask(f"tags/{quote(tag, safe='')}", _Release)
        if release.id is None:
            return release.assets
        # The release's own list leaves out the uploads that are not finished.
        assets: list[Asset] = []
        for page in count(1):
            path = f"{release.id}/assets?per_page={_PAGE_SIZE}&page={page}"
            assets += (listed := self._ask(path, list[Asset]))
            if len(listed) < _PAGE_SIZE:
                break
        return assets

    def file(self, asset: Asset) -> AssetFile:
        headers = self._login | {"Accept": "application/octet-stream"}
        # An older asset has no digest. Its content cannot be replaced without a new id.
        digest = asset.digest or f"{asset.id} {asset.size} {asset.updated_at.timestamp()}"
        url = f"{self._url}/assets/{asset.id}"
        return AssetFile(url, headers, safe_name(asset.name), _explain, digest)

    def _ask(self, path: str, shape: type[Answer]) -> Answer:
        url = f"{self._url}/{path}"
        with get(url, self._login, tolerating=404, explain=_explain) as response:
            if response.status_code == 404:
                raise NoSuchReleaseError(
                    refusal(public_form(url), response).message,
                    hint="check the tag, and that its release is no draft; "
                    "a private repo needs GITHUB_TOKEN",
                )
            try:
                return TypeAdapter(shape).validate_json(response.read())
            except ValidationError:
                raise NetworkError(f"{self._url} did not answer as GitHub does") from None


class RateLimitError(TransferError):
    def delay(self, failures: int) -> float | None:
        """Never less than GitHub asks for: it may ban a client that goes on."""
        if failures >= ATTEMPTS:
            return None
        wait: float = self.wait or _SECONDARY_LIMIT_SECONDS * 2 ** (failures - 1)
        if wait > LONGEST_RATE_LIMIT_SECONDS:
            until = datetime.fromtimestamp(time.time() + wait + 59, UTC)
            raise NetworkError(
                self.message,
                hint=f"run the command again after {until:%H:%M} UTC; "
                "the limit is far lower without GH_TOKEN or GITHUB_TOKEN",
            ) from None
        return wait


def _explain(shown: str, response: httpx2.Response) -> NetworkError:
    status, headers = response.status_code, response.headers
    if status not in (403, 429):
        return refusal(shown, response)
    reason = _reason(response)
    waits = []
    if (after := headers.get("Retry-After", "")).isdecimal():
        waits.append(int(after))
    reset = headers.get("X-RateLimit-Reset", "")
    if headers.get("X-RateLimit-Remaining") == "0" and reset.isdecimal():
        waits.append(int(reset) - int(time.time()) + 1)
    if waits or status == 429 or "rate limit" in reason.lower():
        # A reset that is past by this machine's clock says nothing of how long to wait.
        wait = max((wait for wait in waits if wait > 0), default=None)
        return RateLimitError(f"{shown} is over GitHub's rate limit", wait=wait)
    hint = "a token must be allowed to read the repo's contents"
    return NetworkError(f"{shown} answered 403: {reason}", hint=hint)


def _reason(response: httpx2.Response) -> str:
    try:
        return " ".join(json.loads(response.read())["message"].split())[:_LONGEST_REASON]
    except (ValueError, LookupError, TypeError, AttributeError):
        return str(response.reason_phrase)
