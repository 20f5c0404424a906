"""A SentencePiece model and a fairseq dictionary, as one tokenizer.

fairseq joins the pieces of a text with spaces, splits that at whitespace and looks up each part.
So a piece that is whitespace vanishes. And since SentencePiece returns a run of unknown characters
as it stands, the dictionary may have an id for it.

The class is never XLMRobertaTokenizer, which rebuilds the pipeline without `charsmap`'s repairs.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from functools import cache
from itertools import filterfalse
from pathlib import Path

from hubport.errors import SourceError
from hubport.tokenization.charsmap import rewriting
from hubport.tokenization.dictionary import Dictionary
from hubport.tokenization.pieces import Pieces
from hubport.tokenization.steps import (
    ANY_CHARACTER,
    FUSE,
    WHITESPACE,
    Step,
    literal,
    longest_of,
    none_of,
    one_of,
    replace,
    split,
)
from hubport.tokenization.tokenizer import Pipeline, Tokenizer, no_fast_tokenizer
from hubport.tokenization.vocabulary import AS_IN_ROBERTA, UNUSED, Framing, Vocabulary, examples

SPACE = "▁"
_UNKNOWN, _END = "\U000e0efe", "\U000e0eff"  # unassigned, so that no vocabulary has them


def sentencepiece_tokenizer(
    model: Path, dictionary: Dictionary, *, max_length: int, framing: Framing = AS_IN_ROBERTA
) -> Tokenizer:
    pieces = Pieces.read(model)
    runs = _listed_runs(pieces, dictionary)
    _refuse_obstacles(model, pieces, runs)
    merges = pieces.merges()
    made = _made(pieces, merges)
    vocabulary = Vocabulary.by_name(dictionary, [*runs, *WHITESPACE], needed=made, framing=framing)
    vocabulary.require_fit(pieces.scores, model.name)

    def pipeline() -> Pipeline:
        return pipeline_for(pieces, vocabulary, normalizers_for(model, pieces, runs), merges, runs)

    return vocabulary.tokenizer(pipeline, max_length=max_length)


def normalizers_for(model: Path, pieces: Pieces, runs: Collection[str] = ()) -> list[Step]:
    """What precedes segmentation. Refuses a model that no fast tokenizer can follow."""
    _refuse_obstacles(model, pieces, runs)
    try:
        return _normalizers(pieces) + _unlisted_runs_as_one(pieces, runs)
    except SourceError as cause:
        raise no_fast_tokenizer(model, cause.message) from cause


def _refuse_obstacles(model: Path, pieces: Pieces, runs: Collection[str]) -> None:
    if obstacles := list(_obstacles(pieces, runs)):
        raise no_fast_tokenizer(model, "; ".join(obstacles))


def pipeline_for(
    pieces: Pieces,
    vocabulary: Vocabulary,
    normalizers: Sequence[Step],
    merges: Sequence[tuple[str, str]],
    runs: Collection[str] = (),
) -> Pipeline:
    is_unigram = pieces.algorithm == "unigram"
    subwords = _unigram(pieces, vocabulary) if is_unigram else _bpe(pieces, vocabulary, merges)
    pre_tokenizers = _pre_tokenizers(pieces, vocabulary, runs)
    return Pipeline(subwords, normalizers, pre_tokenizers, _decoders(pieces, vocabulary))


def _listed_runs(pieces: Pieces, dictionary: Dictionary) -> list[str]:
    """The runs of unknown characters that have an id."""
    if pieces.fallback_bytes:
        return []
    never_in_a_run = pieces.alphabet | WHITESPACE
    unknown = filter(never_in_a_run.isdisjoint, filter(None, dictionary.ids))
    return [symbol for symbol in unknown if symbol not in pieces.user_defined]


def _obstacles(pieces: Pieces, runs: Collection[str]) -> Iterator[str]:
    if pieces.algorithm == "word":
        yield "it is a word model"
    if not pieces.normalizer.escape_whitespaces:
        yield "it has escape_whitespaces off"
    if SPACE not in pieces.alphabet:
        yield f"it has no piece {SPACE!r}"
    with_whitespace = filterfalse(WHITESPACE.isdisjoint, (*pieces.scores, *pieces.user_defined))
    if spaced := [piece for piece in with_whitespace if len(piece) > 1]:
        yield f"fairseq would cut its pieces that hold whitespace{examples(spaced)}"
    if pieces.incomplete and (runs or pieces.algorithm == "bpe"):
        yield f"some pieces hold characters that are not pieces{examples(pieces.incomplete)}"
    if pieces.algorithm == "bpe":
        if pieces.disabled:
            yield f"it is a BPE model with disabled pieces{examples(pieces.disabled)}"
        merged = {piece: score for piece, score in pieces.scores.items() if len(piece) > 1}
        uses = Counter(merged.values())
        if tied := [piece for piece, score in merged.items() if uses[score] > 1]:
            yield f"some of its BPE pieces share a rank{examples(tied)}"


def _made(pieces: Pieces, merges: Sequence[tuple[str, str]]) -> list[str]:
    """The pieces that fairseq can come to look up."""
    trained = list(pieces.scores)
    if pieces.algorithm != "unigram":
        buildable = pieces.alphabet | {left + right for left, right in merges}
        trained = [piece for piece in trained if piece in buildable]
    made = (*pieces.user_defined, *pieces.fallback_bytes, *trained)
    return [piece for piece in made if piece not in WHITESPACE]


def _unigram(pieces: Pieces, vocabulary: Vocabulary) -> Step:
    # SentencePiece ignores the stored score of a user-defined symbol, and gives it this bonus.
    bonuses = {symbol: 0.1 * (len(symbol.encode()) - 1) for symbol in pieces.user_defined}
    # Special tokens and listed runs score so low that any pieces which spell them win.
    floor = min(min(pieces.scores.values()), -1.0)
    if not pieces.incomplete:  # otherwise unknown characters compete, and they score by the floor
        floor *= 16
    scores = {**pieces.scores, **bonuses}
    return {
        "type": "Unigram",
        "unk_id": vocabulary.template.ids[vocabulary.template.roles["unk_token"]],
        "byte_fallback": bool(pieces.fallback_bytes),
        "vocab": [(token, scores.get(token, floor)) for token in vocabulary.tokens],
    }


def _bpe(pieces: Pieces, vocabulary: Vocabulary, merges: Sequence[tuple[str, str]]) -> Step:
    return {
        "type": "BPE",
        "unk_token": vocabulary.template.roles["unk_token"],
        "fuse_unk": True,
        "byte_fallback": bool(pieces.fallback_bytes),
        # No merge makes a user-defined symbol or a run of unknowns: they are looked up whole.
        "ignore_merges": True,
        "vocab": vocabulary.ids,
        "merges": merges,
    }


def _normalizers(pieces: Pieces) -> list[Step]:
    spec = pieces.normalizer
    rules = rewriting(spec.precompiled_charsmap, tuple(pieces.user_defined))
    trims, pads = spec.remove_extra_whitespaces, spec.add_dummy_prefix
    trim = [replace(rf"[ {SPACE}]+(?={_END}?\z)|\A +|(?<= ) +", "")] if trims else []
    prefix = [{"type": "Prepend", "prepend": " "}] if pads else []
    # The order decides whether a text that the rules delete entirely still gets its space.
    if pads and pieces.space_is_suffix:
        steps = [replace(rf"\A{one_of(rules.blanks)}+", "")] if trims else []
        steps += [replace(rf"(?<={ANY_CHARACTER})\z", _END), *rules.steps, *trim]
        steps.append(replace(_END, " "))
    elif trims:
        steps = [*rules.steps, *trim, *prefix]
    else:
        steps = [*prefix, *rules.steps]
    return [*steps, replace(" ", SPACE)]


def _unlisted_runs_as_one(pieces: Pieces, runs: Collection[str]) -> list[Step]:
    """A run that the dictionary lacks is a single `<unk>`, even if it lists a part of the run."""
    if not runs:
        return []
    unknown = _unknown_character(pieces)
    kept = [*_symbols(pieces.user_defined), one_of(pieces.alphabet | WHITESPACE)]
    kept.append(f"{longest_of(runs)}(?!{unknown})")
    return [replace(rf"\G(?:{'|'.join(kept)})*+\K{unknown}+", _UNKNOWN)]


def _pre_tokenizers(pieces: Pieces, vocabulary: Vocabulary, runs: Collection[str]) -> list[Step]:
    steps: list[Step] = []
    # Cutting into words gives the same pieces, unless one of them reaches across a space.
    if not re.search(f"{SPACE}(?<=[^ ]{SPACE})", pieces.joined):
        steps.append({"type": "Metaspace", "replacement": SPACE, "prepend_scheme": "never"})

    if vanishing := WHITESPACE & pieces.alphabet if pieces.fallback_bytes else WHITESPACE:
        steps.append(split(one_of(vanishing) + "+", "Removed"))

    whole = pieces.user_defined
    if pieces.algorithm == "unigram":  # symbols compete by score, but no run may cut into one
        whole = [symbol for symbol in whole if runs and not pieces.alphabet.issuperset(symbol)]
    if apart := _symbols(whole) + ([_unknown_character(pieces) + "+"] if runs else []):
        steps.append(split("|".join(apart), "Isolated"))

    if cuts := _cuts_through(pieces, (*vocabulary.template.ids, *pieces.fallback_bytes)):
        steps.append(split("|".join(cuts), "MergedWithPrevious"))
    return steps


def _cuts_through(pieces: Pieces, names: Sequence[str]) -> list[str]:
    """Patterns that keep text from matching a token such as `<0x41>`, which is no piece of it.

    Each ends inside a name, at a place where the text would be cut in any case.
    """

    @cache
    def always_cut(pair: str) -> bool:
        fuses = not pieces.fallback_bytes and pieces.alphabet.isdisjoint(pair)
        return not fuses and pair not in pieces.joined

    tails: defaultdict[str, list[str]] = defaultdict(list)
    for name in names:
        if at := next((at for at in range(1, len(name)) if always_cut(name[at - 1 : at + 1])), 0):
            tails[name[:at]].append(name[at:])
    return [f"{literal(head)}(?={longest_of(rest)})" for head, rest in tails.items()]


def _decoders(pieces: Pieces, vocabulary: Vocabulary) -> list[Step]:
    has_prefix = pieces.normalizer.add_dummy_prefix and not pieces.space_is_suffix
    steps = [replace(SPACE, " "), {"type": "ByteFallback"}, FUSE]
    if vocabulary.foreign:  # no text produces them, but a model may
        steps.insert(0, replace(UNUSED, ""))
    return [*steps, replace(r"\A ", "")] if has_prefix else steps


def _symbols(user_defined: Collection[str]) -> list[str]:
    """A pattern for the symbols, if there are any."""
    return [longest_of(user_defined)] if user_defined else []


def _unknown_character(pieces: Pieces) -> str:
    outside_symbols = "".join(f"(?!{symbols})" for symbols in _symbols(pieces.user_defined))
    return f"(?:{outside_symbols}{none_of(pieces.alphabet | WHITESPACE)})"
