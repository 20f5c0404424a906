"""Requests that a publish can do without."""

from collections.abc import Callable

from huggingface_hub.errors import HfHubHTTPError

_REFUSALS = (400, 401, 403, 404, 405)


def refusal_of(request: Callable[[], object]) -> str | None:
    """Make the request, and give the status if the Hub refuses. A fault that may pass is raised."""
    try:
        request()
    except HfHubHTTPError as error:
        if error.response.status_code not in _REFUSALS:
            raise
        # Not the Hub's own words, which can quote the token.
        return f"{error.response.status_code} {error.response.reason_phrase}"
    return None
