"""Moses' detokenizer, as sacremoses has it, in `Replace` steps on the whole decoded string.

Every word first gets a space on each side. The rules turn the spaces that are to go into tabs, so
that later rules still see the words, and the last step deletes the tabs.
"""

from collections.abc import Iterator
from itertools import product

from hubport.tokenization.moses import DASH, ESCAPES
from hubport.tokenization.steps import WHITESPACE, Step, literal, one_of, replace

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


def moses_decoders(language: str) -> list[Step]:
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
