"""huggingface_hub as hubport uses it: with timeouts, and failing only with a NetworkError."""

import json
import os
import re
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import TypeVar

import httpx2
import huggingface_hub
from huggingface_hub import HfApi, constants, get_session, get_token, hf_raise_for_status
from huggingface_hub.errors import HfHubHTTPError, OfflineModeIsEnabled, OIDCError
from huggingface_hub.utils import build_hf_headers, parse_ratelimit_headers, validate_repo_id

from hubport import private
from hubport.errors import NetworkError, UsageError
from hubport.hub.allowance import note_allowance, wait_for_allowance
from hubport.progress import Progress
from hubport.retry import TransientError, retrying
from hubport.version import __version__

TIMEOUT = httpx2.Timeout(120, connect=15)
"""Limits each silence, not a whole transfer. The Hub can take a minute to apply a commit."""
WAITS_SECONDS = (1, 3, 9, 27)
LONGEST_WAIT_SECONDS = 310
"""The Hub counts requests in windows of five minutes."""

Result = TypeVar("Result")

LOG_IN = "set HF_TOKEN to a token with write access, or run `hf auth login`"

_HINT_BY_STATUS = {
    401: f"check the repo's name; {LOG_IN}",
    403: "check that the token's permissions cover this repo",
    404: "check the name and the revision; a private repo needs a token that can read it",
    412: "someone else committed meanwhile; run the command again",
    429: "the Hub limits the rate of requests; wait a few minutes and run the command again",
}
_TRY_AGAIN = "it is safe to run the command again"
_CHECK_PUBLISHER = "check the repo's trusted publisher, or unset HF_OIDC_RESOURCE"
_WITHOUT_XET = "if they do, set HF_HUB_DISABLE_XET=1 to transfer files without Xet"
_FREE_STORAGE = "delete large files that the repo's owner no longer needs, or upgrade their plan"
_REFUSING_STATUSES = (400, 401, 403, 404, 405)
_TRANSIENT_STATUSES = {408, 412, 429, *range(500, 600)}

# The client has no common base class: LFS fails with RuntimeError, Xet with ConnectionError, and
# a reply that is not the expected JSON with ValueError or KeyError.
_CLIENT_FAILURES = (
    httpx2.HTTPError,
    httpx2.InvalidURL,
    OIDCError,
    OSError,
    RuntimeError,
    ValueError,
    KeyError,
)
# Of a refusal, hf_xet passes on only the status and the URL without its query, both as text.
_XET_REFUSAL = re.compile(
    r"HTTP status client error \((?P<status>4\d\d)[^)]*\), domain: (?P<url>\S+)"
)
_CREDENTIAL = re.compile(r"\bhf_(?:jwt_[\w.-]+|\w{20,})|(?<=Bearer )[^'\"]+")


class TransientHubError(TransientError):
    wait_seconds = 0
    """What the Hub asked for."""

    def delay(self, failures: int) -> float | None:
        if failures > len(WAITS_SECONDS) or self.wait_seconds > LONGEST_WAIT_SECONDS:
            return None
        return max(WAITS_SECONDS[failures - 1], self.wait_seconds)


def oidc_resource() -> str | None:
    """The repo for which the client trades the CI job's identity for a token."""
    return os.environ.get("HF_OIDC_RESOURCE") or None


def check_repo_id(repo: str) -> None:
    with suppress(ValueError):
        validate_repo_id(repo)
        if "/" in repo:
            return
    raise UsageError(
        f"{repo!r} is not the name of a Hub repo",
        hint="write it as org/model, in letters, digits, '-', '_' and '.'",
    )


def ask_hub(to: str, attempt: Callable[[HfApi], Result], progress: Progress) -> Result:
    """`attempt` must be idempotent, because a request that failed may have been carried out."""
    wait_for_allowance(progress, LONGEST_WAIT_SECONDS)
    return retrying(lambda: _ask_once(to, attempt), progress)


def _ask_once(to: str, attempt: Callable[[HfApi], Result]) -> Result:
    """Any failure of the client becomes a NetworkError that says "could not {to}: ..."."""
    _install_timeouts()
    token = api = None
    try:
        token = get_token()
        # Not the token itself: the client then looks it up for each call, and renews an OIDC one.
        api = HfApi(token=token is not None, library_name="hubport", library_version=__version__)
        return attempt(api)
    except _CLIENT_FAILURES as failure:
        cause = _specific_cause((api and _refusal_behind_xet(api, failure)) or failure)
        reason, hint = _explain(cause)
        if token:
            reason = reason.replace(token, "***")
        reason = " ".join(_CREDENTIAL.sub("***", reason).split())
        kind = TransientHubError if _is_transient(cause) else NetworkError
        error = kind(f"could not {to}: {reason}", hint=hint)
        if isinstance(error, TransientHubError) and isinstance(cause, HfHubHTTPError):
            error.wait_seconds = _wait_asked(cause.response)
        # The cause holds the request, and so the token.
        raise error from None


def send(api: HfApi, method: str, url: str, body: dict[str, str] | None = None) -> bytes:
    """A request to the Hub for which `api` has no method, with the same token."""
    headers = build_hf_headers(
        token=api.token, library_name=api.library_name, library_version=api.library_version
    )
    response = get_session().request(method, url, json=body, headers=headers)
    hf_raise_for_status(response)
    return response.content


def refusal_of(request: Callable[[], object]) -> str | None:
    """Make an optional request, and return the status if the Hub refuses. Other faults raise."""
    try:
        request()
    except HfHubHTTPError as error:
        if error.response.status_code not in _REFUSING_STATUSES:
            raise
        # Not the Hub's own words, which can quote the token.
        return f"{error.response.status_code} {error.response.reason_phrase}"
    return None


def _refusal_behind_xet(api: HfApi, failure: Exception) -> Exception | None:
    """If the Hub refused hf_xet a token for its store, ask once more to hear the reason."""
    found = _XET_REFUSAL.search(str(failure))
    token_route = rf"{re.escape(api.endpoint)}/api/\S+/xet-(read|write)-token/\S+"
    if not (found and re.fullmatch(token_route, url := found["url"])):
        return None
    try:
        # The client asks for the revision None when the upload is to open a pull request.
        send(api, "GET", f"{url}?create_pr=1" if url.endswith("/None") else url)
    except _CLIENT_FAILURES as refusal:
        return refusal
    return None


def _is_forbidden_by_xet_store(cause: BaseException) -> bool:
    """Only a 403 is final. A 401 means an expired token, which the next attempt renews."""
    found = _XET_REFUSAL.search(str(cause))
    return found is not None and found["status"] == "403" and "-token/" not in found["url"]


def _specific_cause(failure: BaseException) -> BaseException:
    specific = (OfflineModeIsEnabled, OIDCError, HfHubHTTPError, httpx2.TransportError)
    cause: BaseException | None = failure
    while cause is not None and not isinstance(cause, (*specific, httpx2.InvalidURL)):
        cause = cause.__cause__
    return cause or failure


def _explain(cause: BaseException) -> tuple[str, str]:
    """The reason and the hint."""
    match cause:
        case OfflineModeIsEnabled():
            return "offline mode is on", "unset HF_HUB_OFFLINE"
        case OIDCError():
            return str(cause), _CHECK_PUBLISHER
        case HfHubHTTPError(response=response):
            said = cause.server_message or response.reason_phrase
            hint = _HINT_BY_STATUS.get(response.status_code, _TRY_AGAIN)
            if "storage limit" in said.lower():
                hint = _FREE_STORAGE
            elif oidc_resource() and response.status_code in (400, 401, 403):
                hint = _publisher_hint(response)
            elif wait := _wait_asked(response):
                hint = f"the Hub asks for a pause of {wait} s; then run the command again"
            return f"the Hub answered {response.status_code}, {said[:500]}", hint
        case httpx2.TimeoutException():
            return f"{constants.ENDPOINT} did not answer in time", _TRY_AGAIN
        case httpx2.TransportError() | httpx2.InvalidURL():
            return (
                f"the connection to {constants.ENDPOINT} failed: {cause}",
                f"check the network and HF_ENDPOINT; {_TRY_AGAIN}",
            )
    if _is_forbidden_by_xet_store(cause):
        return "the Hub's Xet store answered 403", f"{_HINT_BY_STATUS[403]}; {_WITHOUT_XET}"
    return f"{type(cause).__name__}: {cause}", _TRY_AGAIN


def _publisher_hint(refusal: httpx2.Response) -> str:
    ref = os.environ.get("GITHUB_REF", "")
    if refusal.url.path.endswith("/oauth/token") and ref.startswith("refs/tags/"):
        return (
            f"this run is on the tag {ref.removeprefix('refs/tags/')}, which a claim such as "
            "`branch = main` does not match: give the repo a trusted publisher with only the "
            "claims `repository` and `workflow`, or unset HF_OIDC_RESOURCE"
        )
    return _CHECK_PUBLISHER


def _is_transient(cause: BaseException) -> bool:
    match cause:
        case OfflineModeIsEnabled() | httpx2.LocalProtocolError() | httpx2.UnsupportedProtocol():
            return False
        case HfHubHTTPError(response=response):
            # An upload keeps the token that it began with, and an OIDC one lasts an hour.
            may_have_expired = response.status_code == 401 and oidc_resource() is not None
            return may_have_expired or response.status_code in _TRANSIENT_STATUSES
    if _is_forbidden_by_xet_store(cause):
        return False
    # Xet's other failures may be transient, and a server's error page may be read as JSON.
    return isinstance(
        cause, httpx2.TransportError | ConnectionError | RuntimeError | json.JSONDecodeError
    )


def _wait_asked(response: httpx2.Response) -> int:
    # Every reply has the RateLimit header, so it counts only when the allowance is used up.
    limit = parse_ratelimit_headers(response.headers)
    if response.status_code == 429 and limit and limit.remaining == 0:
        return limit.reset_in_seconds + 1
    retry_after = response.headers.get("Retry-After", "")
    return int(retry_after) if retry_after.isdecimal() else 0


@cache
def _install_timeouts() -> None:
    # Wraps the current factory, which may carry the caller's proxy or certificates.
    make_client = private.hub_client_factory()

    def make_client_with_timeouts() -> httpx2.Client:
        client = make_client()
        # A hook, because some calls pass `timeout=None`, which overrides a client's default.
        client.event_hooks["request"].append(_limit_waiting)
        client.event_hooks["response"].append(note_allowance)
        return client

    huggingface_hub.set_client_factory(make_client_with_timeouts)


def _limit_waiting(request: httpx2.Request) -> None:
    given = request.extensions.get("timeout", {})
    request.extensions["timeout"] = {
        phase: given.get(phase) or seconds for phase, seconds in TIMEOUT.as_dict().items()
    }
