"""What cut the text into words before any subword model: fairseq's `--tokenizer`."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from hubport.conversion.draft import Draft, Hint
from hubport.errors import SourceError
from hubport.sources.fairseq import FairseqCheckpoint
from hubport.tokenization.casing import is_lower_cased
from hubport.tokenization.moses import DASH, Moses, moses_decoders
from hubport.tokenization.steps import WHITESPACE, Step, one_of, replace

_OPTIONS = {
    "moses_no_dash_splits": "Moses leaves hyphenated words whole",
    "moses_no_escape": "Moses leaves quotes and ampersands unescaped",
}
MOSES_SWITCHES = {"moses": "Moses cuts a text into words before the subword model", **_OPTIONS}
_QUOTE = re.compile(r"""(?P<escaped>&apos|&quot|apos;|quot;)|['"]""")
_HYPHENATED = re.compile(r"[^\W_]-(?:[^\W_]|@@)")
_ENOUGH_WORDS = 50
"""To tell anything of their case."""
_COMMONEST, _COMMON = 20, 300


@dataclass(frozen=True)
class TextHint:
    key: str
    flags: dict[str, Any]
    """They take the place of the checkpoint's own, under the names that fairseq gives them."""
    doubt: str

    def offer(self, draft: Draft) -> str:
        """Return its key in `draft`. The two sides of a translation share one if they agree."""
        hint = Hint(self.flags, self.doubt)
        key = self.key if draft.hints.get(self.key, hint) == hint else f"target {self.key}"
        draft.hint(key, self.flags, self.doubt)
        return key


@dataclass(frozen=True)
class Pretokenizer:
    name: str | None
    """As fairseq calls it. None if text goes to the subword model as it is."""
    normalizers: Sequence[Step] = ()
    decoders: Sequence[Step] = ()
    hint: TextHint | None = None
    """Set unless all of it is as the checkpoint records."""


def find_pretokenizer(
    checkpoint: FairseqCheckpoint, draft: Draft, words: Sequence[str] | None, language: str | None
) -> Pretokenizer:
    """`words` are the dictionary's symbols, or None if they are too finely cut to betray Moses."""
    options = checkpoint.section("tokenizer")
    named = options.get("_name")
    wanted = draft.settings.switch("moses")
    given = {key: flag for key in _OPTIONS if (flag := draft.settings.switch(key)) is not None}
    if wanted is None and named == "space":
        return Pretokenizer("space", [replace(f"{one_of(WHITESPACE)}+", " ")])
    if wanted is None and named not in (None, "moses"):
        raise SourceError(
            f"hubport cannot convert the tokenizer {named!r}",
            hint="--set moses=false takes text that is cut into words already",
        )
    is_inferred = wanted is None and not named and not given
    if wanted is False:
        return _without_moses("as the user says")
    if is_inferred and words is None:
        return Pretokenizer(None)
    words = words or ()
    if is_inferred and not (_has_dash(words) or _quotes_are_escaped(words)):
        return _without_moses("as no dictionary symbol shows it (--set moses=true)")

    recorded = {key: bool(options.get(key)) for key in _OPTIONS} if named == "moses" else {}
    switches = _switches_shown(words) | recorded | given
    known_language = language or options.get("source_lang")
    moses = Moses(
        str(known_language or "en"),
        splits_dashes=not switches["moses_no_dash_splits"],
        escapes=not switches["moses_no_escape"],
    )
    draft.notes.append(
        "The tokenizer applies Moses itself: give it raw text. Decoding undoes Moses as fairseq "
        "does, but takes a word of three or more quotation marks for an opening one every time."
    )
    languages = {"source_lang": moses.language, "target_lang": moses.language}
    flags = {"tokenizer": "moses", **languages, **switches}
    is_recorded = known_language and switches == recorded
    doubt = _assumption(moses, is_inferred=is_inferred)
    hint = None if is_recorded else TextHint("moses", flags, doubt)
    return Pretokenizer("moses", moses.normalizers(), moses_decoders(moses.language), hint)


def _without_moses(why: str) -> Pretokenizer:
    doubt = f"that Moses is not used, {why}"
    return Pretokenizer(None, hint=TextHint("moses", {"tokenizer": None}, doubt))


def note_casing(draft: Draft, words: Sequence[str], language: str | None) -> None:
    """fairseq leaves casing to the user's scripts, so neither side of the proof applies it."""
    with_case = [word for word in words if word.isalpha() and word.lower() != word.upper()]
    if len(with_case) < _ENOUGH_WORDS:
        return
    whose = f"The dictionary of {language}" if language else "The dictionary"
    if is_lower_cased(with_case):
        finding = "has next to no capitals, so the model saw lower-cased text"
    elif _is_truecased(with_case):
        finding = "seldom has its commonest words with a capital, so its text may be truecased"
    else:
        return
    draft.notes.append(f"{whose} {finding}. Like fairseq, the tokenizer changes no case.")


def _is_truecased(words: Sequence[str]) -> bool:
    """In cased text, one of the commonest words starts enough sentences to be common as such."""
    capitalised = {word.capitalize() for word in words[:_COMMONEST] if word.islower()}
    return len(words) > _COMMON and capitalised.isdisjoint(words[:_COMMON])


def _has_dash(words: Sequence[str]) -> bool:
    """Whole, or as few merges leave it: `@-@@ @`."""
    return any(word.startswith(DASH) for word in words)


def _switches_shown(words: Sequence[str]) -> dict[str, bool]:
    """Where the dictionary shows nothing, fairseq's defaults."""
    return {
        "moses_no_dash_splits": not _has_dash(words) and any(map(_HYPHENATED.search, words)),
        "moses_no_escape": _quotes_are_escaped(words) is False,
    }


def _quotes_are_escaped(words: Sequence[str]) -> bool | None:
    """Crawled text has stray escapes, so the commonest symbol with a quotation mark decides."""
    first = next(filter(None, map(_QUOTE.search, words)), None)
    return bool(first["escaped"]) if first else None


def _assumption(moses: Moses, *, is_inferred: bool) -> str:
    dashes = "split" if moses.splits_dashes else "whole"
    quotes = "escaped" if moses.escapes else "unescaped"
    how = f"by its rules for {moses.language!r}, with hyphenated words {dashes} and quotes {quotes}"
    if is_inferred:
        return f"that Moses is used, as the dictionary suggests (--set moses=false), {how}"
    return f"that Moses works {how}"
