"""Tries a whole exchange with the Hub again, for as long as its faults may pass."""

import time
from collections.abc import Callable
from typing import TypeVar

from huggingface_hub import HfApi

from hubport.hub.client import PassingError, asking_hub
from hubport.progress import Progress

WAITS_SECONDS = (1, 3, 9, 27)
LONGEST_WAIT_SECONDS = 310
"""The Hub counts requests in windows of five minutes."""

Result = TypeVar("Result")


def insisting(to: str, attempt: Callable[[HfApi], Result], progress: Progress) -> Result:
    """`attempt` must look before it writes: a request that failed may have been carried out."""
    waits = iter(WAITS_SECONDS)
    while True:
        try:
            with asking_hub(to) as api:
                return attempt(api)
        except PassingError as fault:
            wait = next(waits, None)
            if wait is None or fault.wait_seconds > LONGEST_WAIT_SECONDS:
                raise
            wait = max(wait, fault.wait_seconds)
            progress.notice(f"{fault.message}; trying again in {wait} s")
            time.sleep(wait)
