"""Fitting an error on one screen. Its start says what failed, and its end often says what to do."""

from bisect import bisect_right

MOST_LINES = 20
SHORTEST_CUT = 240
"""A line that is cut still has room for a cause and its hint."""


def shortened(text: str, most_characters: int) -> str:
    """Cut the middle of the longest lines first, so that one cause cannot crowd out the others."""
    lines = text.split("\n")

    def size_at(width: int) -> int:
        return sum(min(len(line), width) + 1 for line in lines)

    widest = bisect_right(range(most_characters + 1), most_characters + 1, key=size_at) - 1
    *head, last = (_cut(line, max(widest, SHORTEST_CUT)) for line in lines)
    if len(lines) <= MOST_LINES and widest >= SHORTEST_CUT:
        return "\n".join([*head, last])

    def keeping(count: int) -> str:
        gap = f"  … {len(head) - count:,} more lines; HUBPORT_DEBUG=1 shows all …"
        return "\n".join([*head[:count], gap, last])

    counts = range(1, min(len(head), MOST_LINES - 1))
    return keeping(bisect_right(counts, most_characters, key=lambda count: len(keeping(count))))


def _cut(line: str, width: int) -> str:
    half = (width - len(" … ")) // 2
    return line if len(line) <= width else f"{line[:half]} … {line[-half:]}"
