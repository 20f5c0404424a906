"""The user's own texts, sounds or pictures, which take the place of the probes for one trial.

A reference need not know of them. It is asked to record once more for each trial, and meanwhile the
functions that make probes and batches hand it these. A process runs one original, so the trial is
the module's own.
"""

from __future__ import annotations

from contextlib import contextmanager
from typing import Any, Iterator

import numpy as np

from .wire import Texts, Trial

NEW_TOKENS = 128
"""Users want to read whole outputs, where probes make do with a few tokens."""

_trial: Trial = {}


@contextmanager
def trying(trial: Trial) -> Iterator[None]:
    global _trial
    _trial = trial
    try:
        yield
    finally:
        _trial = {}


def is_trial() -> bool:
    return bool(_trial)


def texts() -> Texts:
    """Empty unless a trial of texts is on."""
    return _trial.get("texts", [])


def signal() -> Any:
    """A sound's 16-bit samples or a picture's bytes, if a trial of one is on."""
    return np.load(_trial["signal"]) if "signal" in _trial else None


def new_tokens(usual: int) -> int:
    """How many tokens a model with an encoder should generate at most."""
    return max(usual, NEW_TOKENS) if is_trial() else usual
