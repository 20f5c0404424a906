"""Repeats an exchange with a server for as long as its failures may be transient."""

import time
from collections.abc import Callable
from typing import TypeVar

from hubport.errors import NetworkError
from hubport.progress import Progress

Result = TypeVar("Result")


class TransientError(NetworkError):
    """A failure that another attempt may get past. Each subclass sets its own delays."""

    def delay(self, failures: int) -> float | None:
        """The seconds until the next attempt, after so many in a row have failed. None gives up."""
        raise NotImplementedError


def retrying(
    attempt: Callable[[], Result], progress: Progress, headway: Callable[[], int] = lambda: 0
) -> Result:
    """`attempt` must be idempotent. The count of failures restarts when `headway` has grown."""
    failures, furthest = 0, headway()
    while True:
        try:
            return attempt()
        except TransientError as failure:
            failures = 1 if headway() > furthest else failures + 1
            furthest = max(furthest, headway())
            if (wait := failure.delay(failures)) is None:
                raise
            progress.notice(f"{failure.message}; trying again in {wait:g} s")
            time.sleep(wait)
