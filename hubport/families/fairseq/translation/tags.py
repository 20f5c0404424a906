"""mBART's language tags, where the checkpoint's task does not say which rows they have.

Pretraining appends a tag for each language and then <mask>. Releases and fine-tunes keep those rows
under any task, and many people append the symbols to dict.txt by hand.
"""

import re
from dataclasses import dataclass
from itertools import takewhile

from hubport.sdk import Draft, SourceError
from hubport.sdk.fairseq import FairseqCheckpoint, languages
from hubport.sdk.tokenizers import MASK, Dictionary

from .dictionaries import peek_at_dictionary

CC25 = (
    *("ar_AR", "cs_CZ", "de_DE", "en_XX", "es_XX", "et_EE", "fi_FI", "fr_XX", "gu_IN", "hi_IN"),
    *("it_IT", "ja_XX", "kk_KZ", "ko_KR", "lt_LT", "lv_LV", "my_MM", "ne_NP", "nl_XX", "ro_RO"),
    *("ru_RU", "si_LK", "tr_TR", "vi_VN", "zh_CN"),
)
PLBART = ("java", "python", "en_XX")
CC25_SYMBOLS, PLBART_SYMBOLS = 250_001, 50_001
_TAG = re.compile(r"\[[a-z][\w-]{0,39}\]")


@dataclass(frozen=True)
class Tags:
    languages: list[str]
    are_listed: bool
    """Whether the dictionary's file has them."""

    @property
    def symbols(self) -> tuple[str, ...]:
        return tuple(f"[{language}]" for language in self.languages)


def find_tags(checkpoint: FairseqCheckpoint, draft: Draft, rows: int) -> Tags | None:
    """The tags that explain an embedding of `rows` rows. The reference is told them as `langs`."""
    is_named = checkpoint.task.get("langs") or "langs" in draft.recipe.set
    if not (is_named or checkpoint.architecture.startswith("mbart")):
        return None
    if (dictionary := peek_at_dictionary(checkpoint, draft, rows)) is None:
        return None
    spare = rows - len(dictionary)
    given = languages.names_in(draft.recipe.set.get("langs"))
    if spare in (0, 1) and (listed := _listed(dictionary)) and given in ([], listed):
        return _told(draft, Tags(listed, True), "as the end of the dictionary lists them")
    if is_named:
        return _named(checkpoint, draft, dictionary, rows)
    if (spare, len(dictionary)) == (len(PLBART) + 1, PLBART_SYMBOLS):
        return _told(draft, Tags([*PLBART], False), "taken to be PLBART's by the sizes")
    if spare != len(CC25) + 1:
        return None
    if len(dictionary) != CC25_SYMBOLS:
        draft.warnings.append(
            "The language tags are named as in mbart.cc25, which has as many but another "
            "dictionary. If training had other languages, convert with --set langs=de,en,…"
        )
    return _told(draft, Tags([*CC25], False), "taken to be mbart.cc25's by their number")


def _named(
    checkpoint: FairseqCheckpoint, draft: Draft, dictionary: Dictionary, rows: int
) -> Tags | None:
    """Those of `langs`, if they fit. A task that adds no tags may record it for another purpose."""
    names = languages.required_langs(checkpoint, draft)
    tagged = dictionary.with_symbols(*Tags(names, False).symbols)
    # fairseq cuts <mask> off for some tasks. A single spare row is more likely that than a tag.
    lacks_mask = len(tagged) == rows and len(names) > 1
    is_recorded = bool(checkpoint.task.get("langs"))
    if lacks_mask or len(tagged.with_symbols(MASK)) == rows:
        tags = Tags(names, are_listed=len(tagged) == len(dictionary))
        return _told(
            draft, tags, "by the stored langs" if is_recorded else "as the user gave langs"
        )
    if is_recorded:
        return None
    raise SourceError(
        f"the tags of --set langs and {MASK} make {len(tagged.with_symbols(MASK))} symbols with "
        f"the dictionary's, but the embedding has {rows} rows",
        hint="give every language of pretraining, in its order",
    )


def _listed(dictionary: Dictionary) -> list[str]:
    """The languages of the tags at its end. A lone one may as well be a word."""
    symbols = dictionary.symbols[:-1] if dictionary.symbols[-1] == MASK else dictionary.symbols
    found = [tag[1:-1] for tag in takewhile(_TAG.fullmatch, reversed(symbols))]
    return found[::-1] if len(found) > 1 else []


def _told(draft: Draft, tags: Tags, how: str) -> Tags:
    draft.hint("langs", tags.languages, f"which row each language's tag has, {how}")
    return tags
