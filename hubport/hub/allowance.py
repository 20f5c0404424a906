"""The Hub's rate limits. Each reply says how many requests of its kind are left, and until when."""

import time

import httpx2
from huggingface_hub.utils import parse_ratelimit_headers

from hubport.progress import Progress

RESERVE = 25
"""So many requests take any one exchange to its end, such as a push."""

_scarce_until: dict[tuple[bytes, str], float] = {}
"""By server and kind of request, when an allowance that is nearly spent is renewed."""


def note_allowance(response: httpx2.Response) -> None:
    """A refusal is left to the retry, which waits for itself."""
    if response.is_error or not (limit := parse_ratelimit_headers(response.headers)):
        return
    key = response.request.url.netloc, limit.resource_type
    _scarce_until.pop(key, None)
    if limit.remaining < RESERVE:
        _scarce_until[key] = time.monotonic() + limit.reset_in_seconds + 1


def wait_for_allowance(progress: Progress, longest: float) -> None:
    wait = min(max(_scarce_until.values(), default=0) - time.monotonic(), longest)
    _scarce_until.clear()
    if wait > 0:
        with progress.step(f"Waiting {wait:.0f} s to stay within the Hub's rate limit"):
            time.sleep(wait)
