"""Moses' tokenizer as normalizer steps, to the letter of sacremoses, whose tables it reads."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from hubport.tokenization.steps import (
    WHITESPACE,
    Step,
    literal,
    longest_of,
    none_of,
    one_of,
    replace,
)

ESCAPES = {
    "&": "&amp;",
    "|": "&#124;",
    "<": "&lt;",
    ">": "&gt;",
    "'": "&apos;",
    '"': "&quot;",
    "[": "&#91;",
    "]": "&#93;",
}
DASH = "@-@"

_TRIM = replace(r"\A +|(?<! ) ++\z", "")
_WORD_END = "(?![^ ])"


@dataclass(frozen=True)
class Moses:
    language: str
    splits_dashes: bool = True
    escapes: bool = True

    def normalizers(self) -> list[Step]:
        from sacremoses import MosesTokenizer  # takes half a second

        tables = MosesTokenizer(self.language)
        alphanumeric, number = one_of(tables.IsAlnum), one_of(tables.IsN)
        symbol, no_number = none_of(tables.IsAlnum + " .'`,-"), none_of(tables.IsN)
        dashes = [replace(rf"{alphanumeric}\K-(?={alphanumeric})", f" {DASH} ")]
        escapes = [replace(literal(text), escape) for text, escape in ESCAPES.items()]
        return [
            replace(f"{one_of(WHITESPACE)}+", " "),
            replace(r"[\x00-\x1F]", ""),
            _TRIM,
            replace(f"(?<={symbol})", " "),
            replace(f"(?<=.)(?={symbol})", " "),
            *(dashes if self.splits_dashes else []),
            replace(r"(?<=[^.])(?=\.\.)|(?<=\.\.)(?=[^.])", " "),
            replace(rf"{no_number}\K,", " , "),
            _between("", ",", no_number, " , "),
            replace(rf"{number}\K,\z", " , "),
            *_apostrophes(self.language, tables),
            replace(" {2,}", " "),
            _TRIM,
            _full_stops(tables),
            replace(r"\.'\z", " . ' "),
            # Moses hides a run of dots behind this word, and takes any text that spells it for one.
            replace("DOT(?=(?:DOT)+MULTI)", "."),
            replace("DOTMULTI", "."),
            *(escapes if self.escapes else []),
        ]


def _between(before: str, mark: str, after: str, content: str) -> Step:
    """Replace `mark` between two characters.

    Moses' match takes the character after it too, so the next match cannot start there.
    """
    return replace(rf"(?:\A|(?!\G)){before}\K{mark}(?={after})", content)


def _apostrophes(language: str, tables: Any) -> list[Step]:
    letter, other = one_of(tables.IsAlpha), none_of(tables.IsAlpha)
    if language == "en":
        rules = [
            (other, other, " ' "),
            (none_of(tables.IsAlpha + tables.IsN), letter, " ' "),
            (letter, other, " ' "),
            (letter, letter, " '"),
            (one_of(tables.IsN), "s", " '"),
        ]
    elif language in ("fr", "it"):
        rules = [
            (other, other, " ' "),
            (other, letter, " ' "),
            (letter, other, " ' "),
            (letter, letter, "' "),
        ]
    else:
        return [replace("'", " ' ")]
    return [_between(before, "'", after, content) for before, after, content in rules]


def _full_stops(tables: Any) -> Step:
    """Cut the dot off a word, unless it looks like an abbreviation."""
    before_numbers = _words(tables.NUMERIC_ONLY_PREFIXES)
    always = _words(tables.NONBREAKING_PREFIXES) - before_numbers
    kept = [
        rf"\.+{_WORD_END}",
        rf"(?=[^ ]*\.[^ ])[^ ]*{one_of(tables.IsAlpha)}",
        rf"{longest_of(always)}\.{_WORD_END}",
        *([rf"{longest_of(before_numbers)}\. [0-9]"] if before_numbers else []),
    ]
    word = rf"(?<![^ ])(?=[^ ]++(?<=\.))(?!{'|'.join(kept)})[^ ]+"
    return replace(rf"{word}\K\.{_WORD_END}(?! {one_of(tables.IsLower)})", " .")


def _words(prefixes: Iterable[str]) -> set[str]:
    return {prefix for prefix in prefixes if prefix and WHITESPACE.isdisjoint(prefix)}
