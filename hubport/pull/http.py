"""Files on a web server."""

import logging
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from email.message import Message

import httpx2

from hubport.errors import NetworkError, UsageError
from hubport.location import file_name, public_form, safe_name
from hubport.pull.remote import Reply, TransferError
from hubport.version import __version__

TIMEOUT = httpx2.Timeout(60, connect=15)
"""Limits each silence, not a whole transfer."""
_WORTH_ANOTHER_TRY = {408, 425, 429, 500, 502, 503, 504}
_CLIENT_LOGS = ("httpx2", "httpcore2.http11")


def refusal(shown: str, response: httpx2.Response) -> NetworkError:
    message = f"{shown} answered {response.status_code} {response.reason_phrase}"
    if response.status_code in _WORTH_ANOTHER_TRY:
        wait = response.headers.get("Retry-After", "")
        return TransferError(message, wait=float(wait) if wait.isdecimal() else None)
    return NetworkError(message, hint="check the address, and that its token or signature is valid")


Explain = Callable[[str, httpx2.Response], NetworkError]
"""Makes the error for an unsuccessful response, given the URL as it may be shown."""


@dataclass(frozen=True)
class HttpFile:
    url: str = field(repr=False)
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    known_as: str | None = None
    explain: Explain = field(default=refusal, repr=False)

    @property
    def name(self) -> str:
        return self.known_as or file_name(self.url)

    @property
    def key(self) -> str:
        return self.url

    def is_at(self, version: str) -> bool:
        # Not If-Modified-Since: it reports no change when a file is replaced by an older one.
        condition = {"If-None-Match": version} if version.startswith('"') else {}
        with self._get(condition, tolerating=304) as response:
            return response.status_code == 304 or _version(response) == version

    def content_id(self) -> str | None:
        # Not HEAD, for which a signed URL is not valid.
        with self._get({"Range": "bytes=0-0"}, tolerating=416) as response:
            version = _version(response)
        # The id leaves out the query, so only an ETag can tell apart the files that queries select.
        if not version or ("?" in self.url and not version.startswith('"')):
            return None
        return f"{public_form(self.url)} {version}"

    @contextmanager
    def open(self, start: int, version: str | None) -> Iterator[Reply]:
        if start and version:
            resuming = {"Range": f"bytes={start}-", "If-Range": version}
            with self._get(resuming, tolerating=416) as response:
                if response.status_code == 200:
                    yield self._whole(response)
                    return
                span = re.fullmatch(
                    r"bytes (\d+)-\d+/(\d+)", response.headers.get("Content-Range", "")
                )
                # Some servers honour the range and ignore its condition.
                if span and int(span[1]) == start and _version(response) == version:
                    yield self._reply(response, start, int(span[2]))
                    return
        with self._get({}) as response:
            yield self._whole(response)

    def _get(
        self, headers: Mapping[str, str], *, tolerating: int | None = None
    ) -> AbstractContextManager[httpx2.Response]:
        headers = {**self.headers, **headers}
        return get(self.url, headers, tolerating=tolerating, explain=self.explain)

    def _whole(self, response: httpx2.Response) -> Reply:
        if response.status_code != 200:
            raise refusal(public_form(self.url), response)
        size = response.headers.get("Content-Length", "")
        return self._reply(response, 0, int(size) if size.isdecimal() else None)

    def _reply(self, response: httpx2.Response, start: int, size: int | None) -> Reply:
        name = self.known_as or _offered_name(response)
        return Reply(response.iter_raw(), start, size, _version(response), name)


@contextmanager
def get(
    url: str,
    headers: Mapping[str, str],
    *,
    tolerating: int | None = None,
    explain: Explain = refusal,
) -> Iterator[httpx2.Response]:
    """Follows redirects, but sends credentials to no other origin. No error shows a secret."""
    shown = public_form(url)
    own = {"User-Agent": f"hubport/{__version__}", "Accept-Encoding": "identity"}
    try:
        with (
            _without_request_log(),
            httpx2.Client(timeout=TIMEOUT, follow_redirects=True) as client,
            client.stream("GET", url, headers=own | dict(headers)) as response,
        ):
            if not response.is_success and response.status_code != tolerating:
                raise explain(shown, response)
            yield response
    except (httpx2.InvalidURL, httpx2.UnsupportedProtocol):
        raise UsageError(f"{shown} is not a valid URL") from None
    except httpx2.LocalProtocolError:  # its message quotes the header
        raise UsageError(f"the token for {shown} holds a character that cannot be sent") from None
    except httpx2.TransportError as error:
        cause = re.sub(r"\?\S+", "", str(error)) or type(error).__name__
        if "CERTIFICATE_VERIFY_FAILED" in cause:
            hint = "SSL_CERT_FILE names the certificates to trust"
            raise NetworkError(f"{shown} is not trusted: {cause}", hint=hint) from None
        raise TransferError(f"the transfer of {shown} failed: {cause}") from None
    except httpx2.HTTPError as error:
        raise NetworkError(f"the transfer of {shown} failed: {type(error).__name__}") from None


def _version(response: httpx2.Response) -> str | None:
    """A weak ETag does not promise the same bytes."""
    etag = response.headers.get("ETag", "")
    return str(etag) if etag.startswith('"') else response.headers.get("Last-Modified")


def _offered_name(response: httpx2.Response) -> str | None:
    header = Message()
    header["Content-Disposition"] = response.headers.get("Content-Disposition", "")
    return safe_name(name) if (name := header.get_filename()) else None


@contextmanager
def _without_request_log() -> Iterator[None]:
    """The client logs each whole URL and each redirect's target, signature and all."""

    def silence(_: logging.LogRecord) -> bool:
        return False

    for name in _CLIENT_LOGS:
        logging.getLogger(name).addFilter(silence)
    try:
        yield
    finally:
        for name in _CLIENT_LOGS:
            logging.getLogger(name).removeFilter(silence)
