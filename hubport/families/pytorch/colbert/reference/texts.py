"""Which of the probes ColBERT embeds. The rest it only tokenizes."""

from __future__ import annotations

from collections.abc import Sequence

EMBEDDED_PER_SIDE = 10


def short_texts(texts: Sequence[str], side: str) -> list[str]:
    stride = len(texts) // EMBEDDED_PER_SIDE
    if side == "query":
        return [*texts[::stride], ""]
    return [*texts[:3], *texts[stride // 2 :: stride], ""]


def too_long(texts: Sequence[str], length: int) -> str:
    """Each word is at least one token, so both sides must truncate this."""
    words = " ".join(texts[:EMBEDDED_PER_SIDE]).split()
    return " ".join(words[at % len(words)] for at in range(length))
