"""The tokens of a subword model, put in the order of a fairseq dictionary.

fairseq segments with one file and numbers with another. A piece that the dictionary lacks still
shapes the segmentation, and only then becomes `<unk>`. tokenizers has one table for both steps,
so such a piece gets an id of its own after the dictionary's: an alias of `<unk>`.
"""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import compress, count, repeat
from typing import Any

from hubport.errors import SourceError
from hubport.tokenization.dictionary import BOS, EOS, MASK, PAD, UNK, Dictionary
from hubport.tokenization.files import Files
from hubport.tokenization.steps import FUSE, WHITESPACE, one_of, replace, split
from hubport.tokenization.tokenizer import Pipeline, Template, Tokenizer, tokenizer_files

# Padding such as madeupword0000, and the tags that tasks add. No subword model makes these.
_PADDING_OR_TAG = re.compile(r"[A-Za-z_]+\d+|<.+>|\[.+\]|__.+__")
_FOREIGN_SHARE_ALLOWED = 0.1

UNUSED = r" \(unused \d+\)\z"
"""Matches what is added to the name of a symbol that no text produces."""


@dataclass(frozen=True)
class Framing:
    """The symbols that a task puts around a text."""

    before: tuple[str, ...] = (BOS,)
    after: tuple[str, ...] = (EOS,)
    tags: tuple[str, ...] = ()
    """Further special symbols, such as those of languages."""
    between: tuple[str, ...] = (EOS, EOS)
    """What joins a pair of texts."""
    typed: tuple[str, ...] = ()
    """Tags that the user writes into a text, and that the subword model never sees."""


AS_IN_ROBERTA = Framing()


@dataclass(frozen=True)
class Vocabulary:
    tokens: Sequence[str]
    """By id, all different."""
    template: Template
    aliases: int
    foreign: Sequence[str]
    """Symbols that look like text, and yet the subword model never makes them."""

    @classmethod
    def arrange(
        cls,
        dictionary: Dictionary,
        pieces: Mapping[str, str],
        *,
        needed: Collection[str],
        framing: Framing = AS_IN_ROBERTA,
    ) -> "Vocabulary":
        """`pieces` are the tokens by their symbol. Those in `needed` get an id in any case."""
        ids = dictionary.ids
        tokens = list(map(pieces.get, dictionary.symbols, repeat("")))
        dropped = [pieces[symbol] for symbol in needed if symbol not in ids]
        return cls._completed(dictionary, tokens, dropped, framing)

    @classmethod
    def by_name(
        cls,
        dictionary: Dictionary,
        optional: Iterable[str],
        *,
        needed: Collection[str],
        framing: Framing,
    ) -> "Vocabulary":
        """A faster `arrange` for pieces that are their own symbols: `needed` and `optional`."""
        ids, tokens = dictionary.ids, list(dictionary.symbols)
        unmatched = set(needed)
        unmatched.symmetric_difference_update(ids)  # the few that are needed or listed, not both
        unneeded = unmatched & ids.keys()
        for symbol in unneeded.difference(optional):
            tokens[ids[symbol]] = ""
        dropped = list(filter((unmatched - unneeded).__contains__, needed))
        return cls._completed(dictionary, tokens, dropped, framing)

    @classmethod
    def _completed(
        cls, dictionary: Dictionary, tokens: list[str], dropped: Iterable[str], framing: Framing
    ) -> "Vocabulary":
        """`tokens` has an empty name for each symbol that is no piece."""
        template = _template(dictionary, framing)
        special = {index: token for token, index in template.ids.items()}
        ids, foreign = dictionary.ids, []
        taken = {"", *template.ids}
        odd = set(compress(count(), map(taken.__contains__, tokens)))
        if len(ids) < len(dictionary):
            odd |= {i for i, symbol in enumerate(dictionary.symbols) if ids[symbol] != i}
        pieceless = {dictionary.symbols[index] for index in odd if not tokens[index]}
        for index in sorted(odd - special.keys()):
            symbol = dictionary.symbols[index]
            if symbol in pieceless and not _PADDING_OR_TAG.fullmatch(symbol):
                foreign.append(symbol)
            # No text reaches a model with a space in it, so none can match this name.
            tokens[index] = f"{symbol} (unused {index})"
        for index, token in special.items():
            tokens[index] = token
        tokens.extend(token for token in dropped if token not in template.ids)
        return cls(tokens, template, len(tokens) - len(dictionary), foreign)

    @property
    def ids(self) -> dict[str, int]:
        return {token: index for index, token in enumerate(self.tokens)}

    def require_fit(self, pieces: Collection[str], model: str) -> None:
        """Refuse a dictionary that was plainly built with another subword model."""
        if not self.aliases:
            return  # it lists every piece, whatever else it lists
        listed = sum(token in pieces for token in self.tokens[: -self.aliases])
        if not listed or len(self.foreign) > _FOREIGN_SHARE_ALLOWED * listed:
            raise SourceError(
                f"the dictionary does not belong to {model}: {listed:,} of its symbols are pieces "
                f"of that model, and {len(self.foreign):,} are not{examples(self.foreign)}",
                hint="name the files that the model was trained with in --tokenizer",
            )

    def tokenizer(
        self, pipeline: Callable[[], Pipeline], *, notes: Sequence[str] = (), **options: Any
    ) -> Tokenizer:
        """`pipeline` is called when a file is first read. `options` are `tokenizer_files`'s."""

        def make() -> dict[str, bytes]:
            return tokenizer_files(pipeline(), self.template, **options)

        files = Files.later(("tokenizer.json", "tokenizer_config.json"), make)
        return Tokenizer(files, len(self.tokens), self.aliases, (*self._notes(), *notes))

    def _notes(self) -> Iterator[str]:
        if self.aliases:
            yield (
                f"The dictionary lacks {self.aliases:,} of the subword model's pieces. They have "
                f"the ids from {len(self.tokens) - self.aliases} up, as aliases of {UNK}. "
                f"Before fine-tuning, map those ids to {Dictionary.unk} in the labels."
            )
        if self.foreign:
            yield (
                f"No text produces {len(self.foreign):,} of the dictionary's symbols, here or in "
                "fairseq: they are not pieces of the subword model."
            )


def whitespace_tokenizer(
    dictionary: Dictionary, *, max_length: int, framing: Framing = AS_IN_ROBERTA
) -> Tokenizer:
    """No subword model: every word between spaces is looked up in the dictionary."""
    vocabulary = Vocabulary.by_name(dictionary, dictionary.symbols, needed=(), framing=framing)
    pipeline = Pipeline(
        model={"type": "WordLevel", "vocab": vocabulary.ids, "unk_token": UNK},
        pre_tokenizers=[split(one_of(WHITESPACE) + "+", "Removed")],
        # Per-token `Replace` steps, `Fuse`, then whole-string `Replace` steps.
        decoders=[replace(UNUSED, ""), replace(r"\z", " "), FUSE, replace(r" \z", "")],
    )
    return vocabulary.tokenizer(lambda: pipeline, max_length=max_length)


def examples(symbols: Sequence[str]) -> str:
    """The first few, to end a sentence with."""
    return f" (such as {', '.join(repr(symbol[:30]) for symbol in symbols[:3])})" if symbols else ""


def _template(dictionary: Dictionary, framing: Framing) -> Template:
    roles = {
        "bos_token": BOS,
        "cls_token": BOS,
        "eos_token": EOS,
        "sep_token": EOS,
        "pad_token": PAD,
        "unk_token": UNK,
    }
    # fairseq looks <s> and </s> up by name, so an overwritten one moves. The other two never do.
    ids = {BOS: dictionary.index(BOS), EOS: dictionary.index(EOS)}
    ids |= {PAD: dictionary.pad, UNK: dictionary.unk}
    if MASK in dictionary:
        roles["mask_token"] = MASK
        ids[MASK] = dictionary.index(MASK)
    ids |= {tag: dictionary.index(tag) for tag in (*framing.tags, *framing.typed)}
    before, between, after = framing.before, framing.between, framing.after
    single, pair = (*before, "$A", *after), (*before, "$A", *between, "$B", *after)
    return Template(single, pair, roles, ids, typed=framing.typed)
