"""Moses as normalizer and decoder steps, to the letter of sacremoses, whose tables it reads."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import product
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
_GAP, _WORD = r"[ \t]", r"[^ \t]++"
_NEVER = "(?!)"
_OLD_ESCAPES = {"|": "&bar;", "[": "&bra;", "]": "&ket;"}
_QUOTES = "'\"„“`"
_DOUBLE_QUOTE = '(?:"|[„“]+)'
# Moses counts each run of quotation marks on its own, and each count takes two steps here.
_COUNTED_RUNS = [
    "".join(run)
    for length in (1, 2)
    for run in product(_QUOTES, repeat=length)
    if run != ('"',) and not set(run) <= set("„“")
]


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


def moses_decoders(language: str) -> list[Step]:
    """Moses' detokenizer, in `Replace` steps on the whole decoded string.

    Every word first gets a space on each side. The rules turn the spaces that are to go into tabs,
    so that later rules still see the words, and the last step deletes the tabs.
    """
    pad = replace(rf"{one_of(WHITESPACE)}+|\A|\z", " ")
    escapes = [*_OLD_ESCAPES.items(), *reversed(ESCAPES.items())]  # & comes last
    french = [replace(rf"\t(?=[?!:;\\%]{_GAP})", " ")] if language == "fr" else []
    return [
        pad,
        replace(f" {DASH} ", "-"),
        *(replace(escape, text) for text, escape in escapes),
        pad,
        *(replace(gap, "\t") for gap in (*_closed_gaps(language), *_gaps_in_quotes(language))),
        *french,
        replace(r"\t|\A | \z", ""),
    ]


def _before(word: str) -> str:
    return f"{_GAP}(?={word}{_GAP})"


def _after(word: str) -> str:
    return rf"(?<={_GAP}){word}\K{_GAP}"


def _closed_gaps(language: str) -> Iterator[str]:
    from sacremoses import MosesDetokenizer
    from sacremoses.util import CJKChars

    letter = one_of(MosesDetokenizer.IsAlpha)
    ranges = "".join(f"{literal(chr(low))}-{literal(chr(high))}" for low, high in CJKChars.ranges)
    cjk = f"[{ranges}]"
    yield _after(one_of(MosesDetokenizer.IsSc + "([{¿¡") + "+")
    yield _before(one_of(",.?!:;\\%}])") + "+")
    if language != "ko":
        yield f"(?<={cjk}){_GAP}(?={cjk})"
    if language == "en":
        yield f"{_GAP}(?='{letter})"
    if language in ("fr", "it", "ga"):
        yield _after(f"(?!{cjk}){_WORD}(?<={letter}')") + f"(?={letter})"
    if language == "cs":
        # Meant for decimals, but sacremoses looks at the last two words of the text.
        from_third_word = rf"\G(?:\A{_GAP}{_WORD}{_GAP})?{_WORD}(?:{_GAP}{_WORD})*?"
        ending = rf"(?=(?:.*{_GAP})?[0-9]+{_GAP}[.,]{_GAP}\z)"
        yield rf"{from_third_word}\K{_before('[0-9]+')}{ending}"


def _gaps_in_quotes(language: str) -> Iterator[str]:
    never_opens = {"en": f"(?<=s{_GAP})'", "cs": "“"}.get(language, _NEVER)
    never_closes = "„" if language == "cs" else _NEVER
    yield _before(never_opens)
    yield _after(never_closes)
    yield _after(f"(?!{_DOUBLE_QUOTE}{_GAP})[{_QUOTES}]{{3,}}")
    for quote in (_DOUBLE_QUOTE, *_COUNTED_RUNS):
        # Each match starts where the last one ended, and so keeps the count.
        other = f"(?!{quote}{_GAP}){_WORD}"
        to_opening = f"(?:(?:{other}|{never_opens}){_GAP})*+{quote}"
        inside = f"(?:{other}|{never_closes}(?={_GAP}))"
        yield rf"\G(?:\A|(?:{inside}{_GAP})*+{quote}){_GAP}{to_opening}\K{_GAP}"
        yield rf"\G(?:\A|{quote}){_GAP}{to_opening}(?:{_GAP}{inside})*+\K{_before(quote)}"
