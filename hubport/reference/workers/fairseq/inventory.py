"""What fairseq's encoders can make of any text, and which symbols of a dictionary that reaches."""

from __future__ import annotations

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Callable, Collection, Container, Mapping, Sequence

from ..subword_models import (
    BYTE,
    USER_DEFINED,
    Merge,
    SentencePieces,
    byte_level_merges,
    live_merges,
)

END = " "
"""In the tokens of subword-nmt and fastBPE, the end of a word: `un@@ able` is `un`, `able `."""
STRAY_SHARE = 0.01
FEWEST_STRAYS = 3
"""Released dictionaries have a few symbols from outside the subword model, such as tags."""
UNLISTED_SHARE = 0.1
FEWEST_UNLISTED = 20
"""So many of a BPE's last merges may all be missing from a dictionary by chance."""
_WAY_FORWARD = (
    "If so, the model gets ids that it was not trained on: name the right file with --tokenizer."
)


@dataclass
class Inventory:
    tokens: list[str | None]
    """For each symbol of the dictionary, its token. None if the subword model has none."""
    made: Collection[str] = ()
    """The tokens that text is cut into, whether or not the dictionary has them."""
    merges: Sequence[Merge] | None = None
    scores: Mapping[str, float] | None = None
    spell: Callable[[str], str] = str
    """What a token adds to a decoded text."""
    learnt: Sequence[str] = ()
    """The results of a BPE's merges, in the order in which they were learnt."""


def inventory_of(encoder: Any, flags: Mapping[str, Any], symbols: Sequence[str]) -> Inventory:
    """`encoder` is the one that fairseq built from `flags`."""
    kind = flags.get("bpe")
    if kind == "sentencepiece":
        return _of_sentencepiece(SentencePieces.of(encoder.sp), symbols)
    if kind == "gpt2":
        return _of_gpt2(encoder.bpe, symbols)
    if kind == "subword_nmt":
        codes = sorted(encoder.bpe.bpe_codes, key=encoder.bpe.bpe_codes.get)
        end_is_apart = tuple(encoder.bpe.version) == (0, 1)
        return _of_codes(codes, encoder.bpe.separator, symbols, end_is_apart=end_is_apart)
    if kind == "fastbpe":  # the compiled library does not show its codes
        lines = Path(flags["bpe_codes"]).read_text(encoding="utf-8").rstrip("\n").split("\n")
        pairs = [line.strip(" ").split(" ")[:2] for line in lines]
        return _of_codes(pairs, "@@", symbols, end_is_apart=False)
    return Inventory(list(symbols), spell=lambda token: f"{token} ")


def misfit(
    file: str, strays: Sequence[str], symbols: int, learnt: Sequence[str], listed: Container[Any]
) -> str | None:
    """A warning, if the dictionary cannot have been made with the subword model in `file`.

    Both sides of the comparison read that file, so a wrong one gives them the same wrong ids.
    `strays` are those of the dictionary's `symbols` that `file` cannot produce. `learnt` are the
    results of its merges in order, and `listed` the tokens that the dictionary has.
    """
    if len(strays) >= max(FEWEST_STRAYS, STRAY_SHARE * symbols):
        return (
            f"{file} never produces {len(strays):,} of the dictionary's {symbols:,} symbols, such "
            f"as {', '.join(repr(symbol[:30]) for symbol in strays[:3])}. It may be cut short, or "
            f"another model's. {_WAY_FORWARD}"
        )
    known = [rank for rank, token in enumerate(learnt, start=1) if token in listed]
    # A dictionary of little text lacks merges all along, and not only from some point on.
    unlisted = len(learnt) - known[-1] if known and len(known) > known[-1] / 2 else 0
    if unlisted >= max(FEWEST_UNLISTED, UNLISTED_SHARE * len(learnt)):
        return (
            f"The dictionary has most pieces of the first {known[-1]:,} merges of {file}, and none "
            f"of the other {unlisted:,}. It may have been made with fewer merges. "
            f"{_WAY_FORWARD}"
        )
    return None


def _of_sentencepiece(model: SentencePieces, symbols: Sequence[str]) -> Inventory:
    merges, bytes_, own = model.merges(), model.of_kind(BYTE), model.of_kind(USER_DEFINED)
    alphabet = {piece for piece in (*model.trained, *own) if len(piece) == 1}
    learnt = ["".join(merge) for merge in merges or ()]
    made = {*(model.trained if merges is None else learnt), *alphabet, *own, *bytes_}
    made -= {each for each in alphabet if each.isspace()}  # fairseq splits a line at whitespace

    def is_kept(symbol: str) -> bool:
        """SentencePiece returns a run of unknown characters as it stands."""
        if symbol.split() != [symbol]:
            return len(symbol) == 1
        return not bytes_ and alphabet.isdisjoint(symbol)

    tokens = [symbol if symbol in made or is_kept(symbol) else None for symbol in symbols]
    return Inventory(
        tokens, made, merges, model.scores(), lambda token: token.replace("▁", " "), learnt
    )


def _of_gpt2(bpe: Any, symbols: Sequence[str]) -> Inventory:
    """The dictionary's symbols are the numbers that encoder.json gives to tokens."""
    merges, made = byte_level_merges(bpe.bpe_ranks, bpe.encoder)
    by_number = {str(number): token for token, number in bpe.encoder.items()}
    learnt = ["".join(merge) for merge in merges]
    return Inventory(list(map(by_number.get, symbols)), made, merges, learnt=learnt)


def _of_codes(
    codes: Sequence[Sequence[str]], separator: str, symbols: Sequence[str], *, end_is_apart: bool
) -> Inventory:
    """In version 0.1 the end of a word is a symbol. Later it is part of the last character."""

    def starting_symbols(piece: str) -> list[str]:
        return list(piece) if end_is_apart or piece[-1] != END else [*piece[:-2], piece[-2:]]

    pairs = list(dict.fromkeys((left, re.sub(r"</w>\Z", END, right)) for left, right in codes))
    merges = [m for m in live_merges(pairs, starting_symbols) if not _has_gap("".join(m))]
    learnt = ["".join(merge) for merge in merges]
    # A character that no merge mentions is a piece too, and matters if the dictionary has it.
    singles = (_without(separator, symbol) or symbol for symbol in symbols)
    characters = {*"".join(learnt), *(text for text in singles if len(text) == 1)}
    alphabet = sorted(each for each in characters if not each.isspace())
    # tokenizers knows no end of a word, so merges join that to a word's last piece.
    if end_is_apart:
        pieces = dict.fromkeys([*alphabet, *learnt])
        merges += [(p, END) for p in pieces if p[-1] != END and p + END not in pieces]
    else:
        merges[:0] = [(character, END) for character in alphabet]
    made = {*alphabet, END, *map("".join, merges)}

    def token_of(symbol: str) -> str | None:
        if symbol == separator:  # also all that is left of whitespace inside a word
            return symbol + END if symbol + END in made else "\n"
        token = _without(separator, symbol) if symbol.endswith(separator) else symbol + END
        return token if token in made else None

    def spell(token: str) -> str:
        """fairseq deletes the mark wherever a space follows it."""
        return "" if token == "\n" else _without(separator + END, token)

    return Inventory(list(map(token_of, symbols)), made, merges, spell=spell, learnt=learnt)


def _has_gap(piece: str) -> bool:
    return any(map(str.isspace, _without(END, piece)))


def _without(suffix: str, text: str) -> str:
    return text[: -len(suffix)] if text.endswith(suffix) else text
