"""The steps of a tokenizer.json pipeline, and the Oniguruma patterns that they take."""

from collections import defaultdict
from collections.abc import Iterable
from functools import cache
from itertools import filterfalse, groupby
from operator import itemgetter
from typing import Any, Literal

Step = dict[str, Any]

WHITESPACE = frozenset(filter(str.isspace, map(chr, range(0x3001))))
"""Where fairseq splits a line into symbols. Python counts U+001C to U+001F, and Rust does not."""

ANY_CHARACTER = r"[\s\S]"
FUSE: Step = {"type": "Fuse"}
_DEEPEST_TRIE = 32  # Python and Oniguruma both limit nesting
_HEAD, _TAIL = itemgetter(0), itemgetter(slice(1, None))


def replace(pattern: str, content: str) -> Step:
    return {"type": "Replace", "pattern": {"Regex": pattern}, "content": content}


def split(pattern: str, behavior: Literal["Isolated", "MergedWithPrevious", "Removed"]) -> Step:
    return {"type": "Split", "pattern": {"Regex": pattern}, "behavior": behavior, "invert": False}


def lower_casing() -> list[Step]:
    """Python's `str.lower`. `Lowercase` alone misses the final form of sigma."""
    cased, skipped = r"[\p{Cased}&&\P{Case_Ignorable}]", r"\p{Case_Ignorable}*+"
    return [replace(rf"{cased}{skipped}\KΣ(?!{skipped}{cased})", "ς"), {"type": "Lowercase"}]


def literal(text: str) -> str:
    return "".join(c if c.isalnum() else rf"\x{{{ord(c):X}}}" for c in text)


def one_of(characters: Iterable[str]) -> str:
    return f"[{_ranges(characters)}]"


def none_of(characters: Iterable[str]) -> str:
    return f"[^{_ranges(characters)}]"


def longest_of(words: Iterable[str]) -> str:
    """A pattern that tries the longest of `words` first.

    It has the shape of a trie whose equal branches are joined, so that the 220,000 rules of
    NFKC take a few kilobytes.
    """

    @cache
    def pattern(endings: tuple[str, ...]) -> str:
        heads: defaultdict[str, list[str]] = defaultdict(list)
        for head, group in groupby(filter(None, endings), _HEAD):
            heads[pattern(tuple(map(_TAIL, group)))].append(head)
        branches = "|".join(one_of(group) + rest for rest, group in heads.items())
        if not endings[0]:
            return branches and f"(?:{branches})?"
        return branches if len(heads) == 1 else f"(?:{branches})"

    every = sorted(words)
    long = dict.fromkeys(word for word in reversed(every) if len(word) > _DEEPEST_TRIE)
    short = tuple(filterfalse(long.__contains__, every) if long else every)
    return f"(?:{'|'.join([*map(literal, long), *([pattern(short)] if short else [])])})"


def _ranges(characters: Iterable[str]) -> str:
    ranges = []
    for _, run in groupby(enumerate(sorted(set(characters))), lambda at: ord(at[1]) - at[0]):
        first, *others = (literal(character) for _, character in run)
        ranges.append(f"{first}-{others[-1]}" if others else first)
    return "".join(ranges)
