"""Whether a model saw lower-cased text. No checkpoint records it, but its vocabulary shows it."""

import re
from collections.abc import Iterable

_SPECIAL = re.compile(r"\[.+\]|<.+>")
_STRAY_SHARE = 0.01
"""Of the tokens that have case. People add a few names to an uncased vocabulary's spare rows."""


def is_lower_cased(tokens: Iterable[str]) -> bool:
    """Whether next to no token holds a capital, special ones such as `[CLS]` aside."""
    with_case = [t for t in tokens if t.lower() != t.upper() and not _SPECIAL.fullmatch(t)]
    return sum(token != token.lower() for token in with_case) <= _STRAY_SHARE * len(with_case)
