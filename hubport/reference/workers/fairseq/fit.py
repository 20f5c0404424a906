"""Whether a subword model can be the one that a dictionary was made with.

Both sides of the comparison read the same file, so a wrong one gives them the same wrong ids.
"""

from __future__ import annotations

from typing import Container, Sequence

STRAY_SHARE = 0.01
FEWEST_STRAYS = 3
"""Released dictionaries have a few symbols from outside the subword model, such as tags."""
UNLISTED_SHARE = 0.1
FEWEST_UNLISTED = 20
"""So many of a BPE's last merges may all be missing from a dictionary by chance."""

_WAY_FORWARD = (
    "If so, the model gets ids that it was not trained on: name the right file with --tokenizer."
)


def misfit(
    file: str, strays: Sequence[str], symbols: int, learnt: Sequence[str], listed: Container[str]
) -> str | None:
    """A warning, if the two do not fit.

    `strays` are those of the dictionary's `symbols` that `file` cannot produce. `learnt` are the
    results of its merges in order, and `listed` the tokens that the dictionary has.
    """
    if len(strays) >= max(FEWEST_STRAYS, STRAY_SHARE * symbols):
        return (
            f"{file} never produces {len(strays):,} of the dictionary's {symbols:,} symbols, such "
            f"as {', '.join(repr(symbol[:30]) for symbol in strays[:3])}. It may be cut short, or "
            f"another model's. {_WAY_FORWARD}"
        )
    known = [rank for rank, token in enumerate(learnt, start=1) if token in listed]
    # A dictionary of little text lacks merges all along, and not only from some point on.
    unlisted = len(learnt) - known[-1] if known and len(known) > known[-1] / 2 else 0
    if unlisted >= max(FEWEST_UNLISTED, UNLISTED_SHARE * len(learnt)):
        return (
            f"The dictionary has most pieces of the first {known[-1]:,} merges of {file}, and none "
            f"of the other {unlisted:,}. It may have been made with fewer merges. "
            f"{_WAY_FORWARD}"
        )
    return None
