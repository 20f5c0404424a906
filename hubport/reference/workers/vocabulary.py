"""The original tokenizer as a whole: its entries and merges, its special tokens, its decoding.

Tokens are spelled as the tokenizers library spells them, so one comparison serves all families.
"""

from __future__ import annotations

import json
import zlib
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Callable, Iterable, List, Mapping, Sequence

import numpy as np

from .listing import Listing
from .packing import packable

Encode = Callable[[str], List[int]]
Decode = Callable[[List[int]], str]

_FILES = ("tokenizer*.json", "*tokens*.json", "*vocab*.json", "vocab.txt", "merges.txt")
_BY_KEY = ("tokenizer.json", "tokenizer_config.json", "special_tokens_map.json")
_FULL_WIDTH = ord("Ａ") - ord("A")
DECODED_DRAWS = 8
TOKENS_PER_DRAW = 24
DECODED_TEXTS = (
    "We don't think it's late, and they're sure: I've said so! Is it? I'm not. Do not ask.",
    '"A well-known cat," said Dr. Lee (who paid $5, or 10%), "isn\'t \'up-to-date\' [sic]..."',
    "the dogs' bowls ; a | b & c < d > e { f } ¿qué? l'eau , qu'il „so“ `x` 東京 都 1 , 5",
)
"""Decoders mostly differ in the spaces around punctuation, which random tokens seldom meet."""

RECENT_COMPOSITIONS = (
    "\U00016d63\U00016d67\U00016d67 \U0001611e\U0001611e\U00016120 \U0001611e\U00016129\U0001611f "
    "\U0001611e\U0001611e\U0001611f \U00016d63\U00016d67 \U00016d67\U00016d67 "
    "\U0001611e\U00016120 \U00016129\U0001611f \U0001611e\U0001611f "
    "\U0001611e\U00016129 \U0001611e\U0001611e \U00011935\U00011930 "
    "\U000113c2\U000113c9 \U000113c2\U000113b8 \U000113c2\U000113c2 "
    "\U00011390\U000113c9 \U0001138b\U000113c2 \U00011384\U000113bb "
    "\U00011382\U000113c9 \U000105da\u0307 \U000105d2\u0307"
)
"""SentencePiece's NFKC composes these, and the older Unicode of tokenizers' own does not."""

USUAL_OPTIONS = {
    "padding_side": "right",
    "truncation_side": "right",
    "clean_up_tokenization_spaces": False,
}
"""As every original outside transformers pads, truncates and decodes."""


@packable
@dataclass
class Example:
    """A text and its ids, without the special tokens that would go around it."""

    text: str
    ids: list[int]


@packable
@dataclass
class AddedToken:
    """A token that is recognised in raw text, before any subword model sees that."""

    id: int
    is_skipped: bool = True
    """Whether `skip_special_tokens` drops it."""
    in_text: Example | None = None
    """Shows what becomes of the spaces and the words beside it."""
    flags: dict[str, bool] | None = None
    """Such as `lstrip`, where the original is a tokenizer of transformers."""


@packable
@dataclass
class Scores:
    """The scores of a unigram model, for the entries and then the aliases."""

    values: Listing
    """None stands where a score has no say in segmentation."""
    is_scored: Any
    ceiling: float | None = None
    """The highest that the other scores may be, lest such an entry win against trained pieces."""

    @classmethod
    def of(cls, scores: Sequence[float | None], *, bars_others: bool) -> Scores:
        exact = np.array(scores, np.float32)  # None becomes NaN
        is_scored = ~np.isnan(exact)
        ceiling = float(exact[is_scored].min()) if bars_others else None
        return cls(Listing.of(listed_scores(exact, is_scored)), is_scored, ceiling)

    def thinned(self) -> Scores:
        return replace(self, values=self.values.thinned())


@packable
@dataclass
class Spellings:
    """What each id stands for in the target's dictionary, for a tokenizer that reads another."""

    texts: Listing
    """None stands for a stray symbol, which the subword model never makes."""
    is_spelled: Any
    is_word: Any
    """For the others, such as `<s>`, the original has no rule about the spaces around them."""
    aliases: Listing
    """The texts of the target's aliases of the unknown token, in sorted order."""
    differs_from_entries: bool

    def thinned(self) -> Spellings:
        return replace(self, texts=self.texts.thinned(), aliases=self.aliases.thinned())


@packable
@dataclass
class Vocabulary:
    special: dict[str, int] = field(default_factory=dict)
    """The id of each special token, by its role in transformers, such as `pad_token`."""
    max_length: int | None = None
    """The most tokens that the original takes, where it has a limit."""
    entries: Listing | None = None
    """The token of each id."""
    is_unused: Any = None
    """For each entry, whether no text produces it. Its name may then end in `(unused 7)`."""
    aliases: Listing | None = None
    """In sorted order, the pieces that shape segmentation and then become the unknown token."""
    scores: Scores | None = None
    merges: Listing | None = None
    has_only_live_merges: bool = False
    """Whether the folder may list further merges, as long as no text reaches them."""
    added: list[AddedToken] = field(default_factory=list)
    encodings: list[Example] = field(default_factory=list)
    """Texts at the limits of the subword model, which depend on its vocabulary."""
    decodings: list[Example] = field(default_factory=list)
    """Ids and their decoded text, which is compared without the spaces at its ends."""
    word: Example | None = None
    """A token that decodes to just itself, with no space before or after it."""
    spellings: Spellings | None = None
    decoded_by: str | None = None
    """`slow` or `fast`, where the original is that kind of tokenizer of transformers."""
    stated_class: str | None = None
    """The `tokenizer_class` of such an original, which transformers 5 may no longer have."""
    options: dict[str, Any] = field(default_factory=dict)
    """Attributes of the tokenizer in transformers, such as `padding_side`."""
    inputs: dict[str, bool] = field(default_factory=dict)
    """Whether the tokenizer returns each of these, such as `attention_mask`."""
    files: dict[str, int] = field(default_factory=dict)
    """Checksums of such an original's own files, which the folder carries over."""
    misfit: str | None = None
    """A warning that the subword model does not seem to be the dictionary's."""

    def thinned(self) -> Vocabulary:
        """As much of it as the evidence file has room for."""
        return replace(
            self,
            entries=self.entries and self.entries.thinned(),
            aliases=self.aliases and self.aliases.thinned(),
            merges=self.merges and self.merges.thinned(),
            scores=self.scores and self.scores.thinned(),
            spellings=self.spellings and self.spellings.thinned(),
        )


def listed_scores(scores: Any, is_scored: Any) -> list[float | None]:
    """In float32, as SentencePiece stores them. Adding zero makes -0.0 and 0.0 one."""
    listed: list[float | None] = (np.asarray(scores, np.float32) + np.float32(0)).tolist()
    for index in np.flatnonzero(~is_scored).tolist():
        listed[index] = None
    return listed


def is_markup(token: str) -> bool:
    """Whether it looks like `<mask>`, `[CLS]` or `__en__`."""
    return len(token) > 2 and token[0] + token[-1] in ("[]", "__", "<>")


def inputs_of(*, has_token_types: bool) -> dict[str, bool]:
    return {"input_ids": True, "attention_mask": True, "token_type_ids": has_token_types}


def spans_around(token: str) -> list[str]:
    """Joined by `token`, they put it between spaces, inside a word, and beside its lower case."""
    return ["a ", " b a", f"b {token.lower()}" if token.isupper() else "b"]


def special_tokens(
    ids: Mapping[str, int], encode: Encode, mask: int | None = None
) -> list[AddedToken]:
    """For an original that knows no such tokens in text, by the convention of transformers.

    The text on each side is encoded on its own. Only `mask` takes the whitespace before it.
    """
    added = []
    for token, index in ids.items():
        *before, last = spans = spans_around(token)
        parts = [[*encode(span.rstrip() if index == mask else span), index] for span in before]
        expected = [each for part in (*parts, encode(last)) for each in part]
        added.append(AddedToken(index, in_text=Example(token.join(spans), expected)))
    return added


def normalizer_examples(special: Iterable[str], encode: Encode) -> list[Example]:
    """Texts on which another normalizer may differ from SentencePiece's.

    Among them are the `special` tokens in full-width letters, which it may turn into their names.
    """
    wide = {code: code + _FULL_WIDTH for code in range(ord("!"), ord("~") + 1)}
    texts = [*(token.translate(wide) for token in special), RECENT_COMPOSITIONS]
    return [Example(text, encode(text)) for text in texts]


def plain_word(words: Sequence[int], encode: Encode, decode: Decode) -> Example | None:
    """The first of `words` that the original decodes and encodes without loss."""
    for index in words[:TOKENS_PER_DRAW]:
        text = decode([index]).strip()
        if text.isalnum() and encode(text) == [index]:
            return Example(text, [index])
    return None


def decodings(words: Sequence[int], encode: Encode, decode: Decode) -> list[Example]:
    """Texts rich in punctuation, and random draws from `words`, the ids that stand for text."""
    if not words:
        return []
    is_word = set(words).__contains__
    rows = [list(filter(is_word, encode(text))) for text in DECODED_TEXTS]
    rows += np.random.RandomState(1).choice(words, (DECODED_DRAWS, TOKENS_PER_DRAW)).tolist()
    return [Example(decode(ids), ids) for ids in rows if ids]


def digests_of(folder: Path) -> dict[str, int]:
    """A checksum of each tokenizer file, or of each key of its settings, whatever the layout."""
    digests = {}
    for path in sorted({path for pattern in _FILES for path in folder.glob(pattern)}):
        content = path.read_bytes()
        if path.name in _BY_KEY:
            settings = json.loads(content).items()
            digests.update({f"{key} in {path.name}": _checksum(value) for key, value in settings})
        elif path.suffix == ".json":
            digests[path.name] = _checksum(json.loads(content))
        else:
            digests[path.name] = zlib.crc32(b"\n".join(content.rstrip().splitlines()))
    return digests


def _checksum(value: Any) -> int:
    return zlib.crc32(json.dumps(value, sort_keys=True).encode())
