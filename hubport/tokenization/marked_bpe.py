"""subword-nmt and fastBPE, which mark each piece but the last of a word: `un@@ able`.

The tokens spell the text as it is: `un@@` is the token `un`, and `able` is `able` with a space
after it. So the decoder is per-token `Replace` steps, `Fuse`, then whole-string `Replace` steps.
"""

from collections.abc import Collection, Iterator, Sequence
from itertools import chain

from hubport.tokenization.codes import END, Codes, Merge
from hubport.tokenization.dictionary import UNK, Dictionary
from hubport.tokenization.steps import (
    FUSE,
    WHITESPACE,
    Step,
    literal,
    longest_of,
    one_of,
    replace,
    split,
)
from hubport.tokenization.tokenizer import Pipeline, Tokenizer
from hubport.tokenization.vocabulary import AS_IN_ROBERTA, UNUSED, Framing, Vocabulary, examples

SEPARATOR = "@@"

# No piece holds whitespace, so the normalizer is free to use it for marks.
_CUT, _BETWEEN_WORDS, _INNER_GAP, _UNKNOWN = "\t", "\r", "\n", "\f"


def marked_bpe_tokenizer(
    codes: Codes,
    separator: str,
    dictionary: Dictionary,
    *,
    max_length: int,
    framing: Framing = AS_IN_ROBERTA,
) -> Tokenizer:
    live = codes.live_merges()
    learnt = [merge for merge in live if _is_solid("".join(merge))]
    alphabet = _alphabet(learnt, dictionary, separator)
    merges = _with_word_ends(learnt, alphabet, end_is_apart=codes.end_is_apart)
    tokens = [*alphabet, END, *map("".join, merges)]
    # Only spaces end a word. Other whitespace is a piece, of which fairseq keeps the bare mark.
    gap = separator + END if separator + END in tokens else _INNER_GAP
    pieces = {_symbol(token, separator): token for token in tokens} | {separator: gap}
    needed = [symbol for symbol, token in pieces.items() if token != _INNER_GAP]
    vocabulary = Vocabulary.arrange(dictionary, pieces, needed=needed, framing=framing)
    vocabulary.require_fit(set(tokens), codes.path.name)
    ids = vocabulary.ids
    pipeline = Pipeline(
        model={
            "type": "BPE",
            "unk_token": UNK,
            "vocab": ids,
            # What is left out spells a special token, and such text never reaches the model.
            "merges": [merge for merge in merges if "".join(merge) in ids],
        },
        normalizers=_normalizers(codes, alphabet, gap),
        pre_tokenizers=[split(f"[{_CUT}{_BETWEEN_WORDS}]+", "Removed")],
        decoders=_decoders(vocabulary, separator),
    )
    notes = list(_differences(live, dictionary, separator))
    return vocabulary.tokenizer(lambda: pipeline, max_length=max_length, notes=notes)


def _is_solid(token: str) -> bool:
    return WHITESPACE.isdisjoint(token.removesuffix(END))


def _alphabet(merges: Sequence[Merge], dictionary: Dictionary, separator: str) -> list[str]:
    listed = (symbol.removesuffix(separator) or symbol for symbol in dictionary.symbols)
    merged = "".join(chain.from_iterable(merges))
    return sorted({*merged, *(text for text in listed if len(text) == 1)} - WHITESPACE)


def _with_word_ends(
    merges: Sequence[Merge], alphabet: Sequence[str], *, end_is_apart: bool
) -> list[Merge]:
    """Join the end of a word to its last piece: before all else, or in version 0.1 after it."""
    if not end_is_apart:
        return [*((character, END) for character in alphabet), *merges]
    made = dict.fromkeys([*alphabet, *map("".join, merges)])
    left_open = (token for token in made if not token.endswith(END) and token + END not in made)
    return [*merges, *((token, END) for token in left_open)]


def _symbol(token: str, separator: str) -> str:
    """The dictionary's name for a token, or an impossible one if it can have no id there."""
    if not token.endswith(END):
        return token + separator
    return token if token == END or _passes_for_marked(token, separator) else token[:-1]


def _passes_for_marked(token: str, separator: str) -> bool:
    return token.endswith(separator + END) and token != separator + END


def _normalizers(codes: Codes, alphabet: Collection[str], gap: str) -> list[Step]:
    inner = one_of(WHITESPACE - {" "})
    steps = [replace(f"{inner}(?![^ ])", _CUT), replace(f"{inner}(?=[^ ])", _INNER_GAP)]
    if codes.program == "subword_nmt":
        steps.insert(0, replace(r"\A[\r\n ]+|(?<![\r\n ])[\r\n ]++\z", ""))
    else:  # fastBPE stops cutting a word one character before a NUL
        steps.append(replace(r"[^ \x00]\x00[^ ]*|\x00[^ ]+", _UNKNOWN))
    steps.append(replace(" +", _BETWEEN_WORDS))
    # An unknown character is <unk> wherever it stands, and gets no end.
    steps.append(replace(rf"(?<={one_of(alphabet)})(?={_BETWEEN_WORDS}|\z)", END))
    return steps if gap == _INNER_GAP else [*steps, replace(_INNER_GAP, _CUT + gap + _CUT)]


def _decoders(vocabulary: Vocabulary, separator: str) -> list[Step]:
    return [
        replace(rf"\A{longest_of(vocabulary.template.ids)}\K\z|{UNUSED}", END),
        replace(rf"{literal(separator + END)}\z|{_INNER_GAP}", ""),
        FUSE,
        replace(r" \z", ""),
    ]


def _differences(merges: Sequence[Merge], dictionary: Dictionary, separator: str) -> Iterator[str]:
    made = ["".join(merge) for merge in merges]
    if spaced := [token.removesuffix(END) for token in made if not _is_solid(token)]:
        yield (
            f"{len(spaced):,} pieces of the codes hold whitespace{examples(spaced)}. Where such "
            "whitespace reaches the BPE, the ids beside it may differ from fairseq's."
        )
    endings = (token[:-1] for token in made if _passes_for_marked(token, separator))
    if twofold := [symbol for symbol in endings if symbol in dictionary]:
        yield (
            f"{len(twofold):,} symbols are both a marked piece and the end of a word that ends in "
            f"{separator}{examples(twofold)}. As the latter they become {UNK}, unlike in fairseq."
        )
