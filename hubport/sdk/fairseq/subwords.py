"""Which subword model made the symbols of a dictionary."""

import glob
import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path, PurePath
from typing import Any

from hubport.conversion.companions import HOW_TO_SUPPLY
from hubport.conversion.draft import Draft
from hubport.conversion.text_files import Text
from hubport.errors import SourceError
from hubport.sdk.fairseq.pretokenizer import TextHint, find_pretokenizer, note_casing
from hubport.sources.fairseq import FairseqCheckpoint, Options
from hubport.tokenization.codes import Codes
from hubport.tokenization.dictionary import Dictionary
from hubport.tokenization.gpt2 import gpt2_tokenizer, published_gpt2_files
from hubport.tokenization.marked_bpe import SEPARATOR, marked_bpe_tokenizer
from hubport.tokenization.pieces import Pieces
from hubport.tokenization.sentencepiece import sentencepiece_tokenizer
from hubport.tokenization.tokenizer import Tokenizer, surrounded
from hubport.tokenization.vocabulary import whitespace_tokenizer

TOP_GPT2_IDS = range(40_000, 50_257)
"""Where the highest id falls when GPT-2's BPE encodes even a page of text."""

_SUBWORD_MARKS = {"SentencePiece": "▁", "byte-level BPE": "Ġ", "BPE": "@@", "WordPiece": "##"}
_CODE_READERS = ("subword_nmt", "fastbpe")
_CODES = ("bpecodes", "codes", "code", "*[._-]codes", "*[._-]code")
_FLORES_CODE = re.compile(r"\n([a-z]{3}_[A-Z][a-z]{3})(?=\n)")

Build = Callable[..., Tokenizer]


@dataclass(frozen=True)
class Subwords:
    kind: str
    build: Build
    files: dict[str, Path]
    """By the flag with which fairseq takes each."""
    hints: tuple[TextHint, ...] = ()
    """What fairseq needs besides, to build its own encoders, and the checkpoint does not record."""


def find_subwords(
    checkpoint: FairseqCheckpoint, draft: Draft, dictionary: Dictionary, language: str | None = None
) -> Subwords:
    """Training reads ids, so few checkpoints name their subword model. The dictionary shows it."""
    words = [s for s in dictionary.symbols if not s.startswith(("<", "madeupword"))]
    subwords = _subword_model(checkpoint.section("bpe"), draft, words, language)
    keeps_words = subwords.kind in (*_CODE_READERS, "whitespace")
    if keeps_words:
        note_casing(draft, words, language)
    pretokenizer = find_pretokenizer(checkpoint, draft, words if keeps_words else None, language)
    if pretokenizer.hint:
        subwords = replace(subwords, hints=(*subwords.hints, pretokenizer.hint))
    if pretokenizer.name is None:
        return subwords
    if subwords.kind == "gpt2":
        raise SourceError(
            f"hubport cannot put {pretokenizer.name!r} before a byte-level BPE",
            hint="--set moses=false takes text that is cut into words already",
        )

    def build(dictionary: Dictionary, **options: Any) -> Tokenizer:
        inner = subwords.build(dictionary, **options)
        return surrounded(inner, pretokenizer.normalizers, pretokenizer.decoders)

    return replace(subwords, build=build)


def typed_tags(subwords: Subwords, dictionary: Dictionary) -> tuple[str, ...]:
    """Codes such as eng_Latn that are no pieces. IndicTrans2 puts two before a text's pieces."""
    codes = _FLORES_CODE.findall("\n".join((*dictionary.symbols, "")))
    if not codes or subwords.kind != "sentencepiece":
        return ()
    pieces = Pieces.read(subwords.files["sentencepiece_model"])
    return tuple(c for c in codes if c not in pieces.scores and c not in pieces.user_defined)


def _subword_model(
    options: Options, draft: Draft, words: Sequence[str], language: str | None
) -> Subwords:
    named = options.get("_name")
    if named not in (None, "sentencepiece", "gpt2", "hf_byte_bpe", *_CODE_READERS):
        raise SourceError(
            f"hubport cannot convert the subword model {named!r}",
            hint="--tokenizer none converts the weights alone",
        )
    if options.get("bpe_add_prefix_space"):
        raise SourceError("hubport cannot convert a byte-level BPE with bpe_add_prefix_space")
    if named not in _CODE_READERS and words and all(w.isascii() and w.isdigit() for w in words):
        if named == "sentencepiece":
            raise SourceError(
                "the dictionary holds SentencePiece's ids, and fairseq encodes text as its pieces",
                hint="--tokenizer none converts the weights alone",
            )
        fits_gpt2 = max(map(int, words)) in TOP_GPT2_IDS and not _sentencepiece_model({}, draft)
        may_borrow = named == "gpt2" or (named is None and fits_gpt2)
        return _byte_bpe(options, draft, may_borrow=may_borrow)
    marked = (
        k for k, mark in _SUBWORD_MARKS.items() if sum(mark in w for w in words) > len(words) / 20
    )
    kind = named or next(marked, None)
    may_have_codes = named in _CODE_READERS if named else kind != "SentencePiece"
    if may_have_codes and (subwords := _marked_bpe(options, draft, words, language)):
        return subwords
    may_have_pieces = kind not in ("BPE", *_CODE_READERS)
    if may_have_pieces and (model := _sentencepiece_model(options, draft, language)):
        files = {"sentencepiece_model": draft.depend_on(model)}
        return _found(options, "sentencepiece", partial(sentencepiece_tokenizer, model), files)
    if kind:
        raise SourceError(
            f"the dictionary holds {kind} pieces, but no model that makes them is beside it",
            hint=HOW_TO_SUPPLY,
        )
    doubt = "that words are looked up whole, as no subword model was found"
    hint = TextHint("bpe", {"bpe": None}, doubt)
    return Subwords("whitespace", whitespace_tokenizer, {}, (hint,))


def _found(
    options: Options, kind: str, build: Build, files: dict[str, Path], **flags: Any
) -> Subwords:
    """Both sides read the same files, so a choice that the checkpoint does not name is unproved."""
    is_recorded = options.get("_name") == kind and all(
        _recorded_name(options, flag) == path.name for flag, path in files.items()
    )
    if is_recorded:
        return Subwords(kind, build, files)
    names = " with ".join(path.name for path in files.values())
    doubt = f"that training's text was cut by {names}, which the checkpoint does not name"
    return Subwords(kind, build, files, (TextHint("bpe", {"bpe": kind, **flags}, doubt),))


def _recorded_name(options: Options, flag: str) -> str:
    return PurePath(str(options.get(flag, ""))).name.strip(".")


def _recorded_glob(options: Options, flag: str) -> list[str]:
    return [glob.escape(name)] if (name := _recorded_name(options, flag)) else []


def _sentencepiece_model(
    options: Options, draft: Draft, language: str | None = None
) -> Path | None:
    own = _for_language(language, "{}[._-]*model", "*[._-]{}[._-]*model", "{}.spm", "*[._-]{}.spm")
    if language != "pt":  # model.pt is a checkpoint
        own += _for_language(language, "model.{}")
    recorded = _recorded_glob(options, "sentencepiece_model")
    return draft.companions.find(*own, *recorded, "sentencepiece.bpe.model", "*.model", "*.spm")


def _for_language(language: str | None, *patterns: str) -> list[str]:
    """Globs for a file of one language. A name that could leave the folder has none."""
    is_plain = language and re.fullmatch(r"[\w-]+", language)
    return [pattern.format(language) for pattern in patterns] if is_plain else []


def _marked_bpe(
    options: Options, draft: Draft, words: Sequence[str], language: str | None
) -> Subwords | None:
    recorded = options.get("bpe_separator", SEPARATOR)
    separator = recorded if options.get("_name") else _separator(words)
    if separator is None or not (path := _codes_file(options, draft, language)):
        return None
    if not isinstance(separator, str) or separator.split() != [separator]:
        raise SourceError(f"hubport cannot convert a BPE with the bpe_separator {separator!r}")
    codes = Codes.read(path)
    if separator != SEPARATOR and codes.program == "fastbpe":
        raise SourceError(
            f"{path.name} is fastBPE's, which marks pieces with {SEPARATOR}, "
            f"but the dictionary's are marked with {separator}",
            hint=HOW_TO_SUPPLY,
        )
    draft.depend_on(path, Text.TABLE)
    build = partial(marked_bpe_tokenizer, codes, separator)
    return _found(options, codes.program, build, {"bpe_codes": path}, bpe_separator=separator)


def _separator(words: Sequence[str]) -> str | None:
    """`@@` if any word ends in it, or else the punctuation in which many do."""
    if any(word.endswith(SEPARATOR) for word in words):
        return SEPARATOR
    endings = Counter(found[1] for word in words if (found := re.search(r"\w(\W+)\Z", word)))
    return next((mark for mark, count in endings.most_common(1) if count > len(words) / 5), None)


def _codes_file(options: Options, draft: Draft, language: str | None) -> Path | None:
    prefixes = ("{}[._0-9-]", "*[._-]{}[._]")
    prefixed = (f"{prefix}*{name}" for prefix in prefixes for name in ("code", "codes"))
    own = _for_language(language, *(name + "[._-]{}" for name in _CODES), *prefixed)
    known = [*own, *_recorded_glob(options, "bpe_codes"), *_CODES]
    return draft.companions.find(*known, "bpe.*[0-9]", "codes.*", "bpecodes.*")


def _byte_bpe(options: Options, draft: Draft, *, may_borrow: bool) -> Subwords:
    encoder = draft.companions.find("encoder.json", "*vocab.json")
    merges = draft.companions.find("vocab.bpe", "*merges.txt")
    if is_borrowed := may_borrow and not (encoder or merges):
        encoder, merges = published_gpt2_files()
    if not (encoder and merges):
        raise SourceError(
            "the dictionary holds the ids of a byte-level BPE, "
            f"but its {'vocab.bpe' if encoder else 'encoder.json'} is not beside it",
            hint=f"{HOW_TO_SUPPLY}; GPT-2's own is --tokenizer openai-community/gpt2",
        )
    files = {
        "gpt2_encoder_json": draft.depend_on(encoder),
        "gpt2_vocab_bpe": draft.depend_on(merges, Text.MERGES),
    }
    build = partial(gpt2_tokenizer, encoder, merges)
    if is_borrowed:
        doubt = "that the BPE is GPT-2's own, as its files were not in the source"
        return Subwords("gpt2", build, files, (TextHint("bpe", {"bpe": "gpt2"}, doubt),))
    return _found(options, "gpt2", build, files)
