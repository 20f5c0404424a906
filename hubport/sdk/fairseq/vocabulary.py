"""Which dictionary and subword model a checkpoint was trained with, and the tokenizer they make."""

from dataclasses import dataclass, field, replace
from itertools import count, islice
from pathlib import Path

from hubport.conversion.companions import HOW_TO_SUPPLY
from hubport.conversion.draft import Draft
from hubport.conversion.text_files import Text
from hubport.errors import SourceError
from hubport.mapping.operations import Operation, append_constant, append_copies, unchanged
from hubport.parity.target import Aliases
from hubport.reference.workers import wire
from hubport.sdk.fairseq.pretokenizer import TextHint
from hubport.sdk.fairseq.subwords import Subwords, find_subwords, typed_tags
from hubport.sources.fairseq import FairseqCheckpoint
from hubport.tokenization.dictionary import MASK, Dictionary, with_overwrites
from hubport.tokenization.text import read_text
from hubport.tokenization.tokenizer import Tokenizer
from hubport.tokenization.vocabulary import AS_IN_ROBERTA, Framing

ALIAS_BIAS = -1e4
"""Keeps an alias of <unk> out of every prediction, and fits in float16."""
PADDING_FACTOR = 8
_DICTIONARIES = ("input0/dict.txt", "dict.txt", "dict.input0.txt", "*dict*.txt")


@dataclass(frozen=True)
class Vocabulary:
    """The rows of an embedding, and after them any aliases of <unk> that the tokenizer needs."""

    rows: int
    alias_count: int = 0
    dictionary: Path | None = None
    subwords: Subwords | None = None
    symbols: Dictionary = field(default_factory=Dictionary, repr=False)
    encoders: wire.Subwords | None = None
    """Where the reference finds what it needs to build fairseq's own."""
    typed_tags: tuple[str, ...] = ()
    """The language tags that the user writes before a text."""

    @property
    def request(self) -> wire.FairseqVocabulary:
        """What the reference is told, to tokenize in its own way."""
        return {"rows": self.rows, "dictionary": self.dictionary, "subwords": self.encoders}

    @property
    def size(self) -> int:
        return self.rows + self.alias_count

    @property
    def aliases(self) -> Aliases | None:
        return Aliases(self.rows, Dictionary.unk) if self.alias_count else None

    @property
    def grow_embedding(self) -> Operation:
        return append_copies(Dictionary.unk, self.alias_count) if self.alias_count else unchanged

    @property
    def grow_bias(self) -> Operation:
        return append_constant(ALIAS_BIAS, self.alias_count) if self.alias_count else unchanged


def plan_vocabulary(
    checkpoint: FairseqCheckpoint,
    draft: Draft,
    *,
    rows: int,
    added: tuple[str, ...],
    max_length: int,
    framing: Framing = AS_IN_ROBERTA,
) -> Vocabulary:
    """Find the dictionary for an embedding of `rows` rows, and add its tokenizer to `draft`.

    `added` are the symbols that the task appends to dict.txt, and `framing` those around a text.
    """
    if not draft.recipe.wants_tokenizer:
        return Vocabulary(rows)
    with draft.refusals.collecting():
        path = draft.companions.require(*_DICTIONARIES, what="dict.txt")
        vocabulary, tokenizer = read_vocabulary(
            checkpoint, draft, path, rows=rows, added=added, max_length=max_length, framing=framing
        )
        draft.files.update(tokenizer.files)
        draft.notes.extend(tokenizer.notes)
        return vocabulary
    return Vocabulary(rows)


def read_vocabulary(
    checkpoint: FairseqCheckpoint,
    draft: Draft,
    path: Path,
    *,
    rows: int,
    added: tuple[str, ...],
    max_length: int,
    framing: Framing,
    language: str | None = None,
    reads_tags: bool = False,
) -> tuple[Vocabulary, Tokenizer]:
    """Like `plan_vocabulary`, for the dictionary at `path`. The caller adds the tokenizer.

    With `reads_tags`, a text may hold the dictionary's language tags.
    """
    stored = Dictionary.read(draft.depend_on(path, Text.TABLE))
    _flag_overwrites(draft, path, stored)
    dictionary, hints = stored.with_symbols(*added), []
    if checkpoint.is_bart and len(dictionary) + 1 == rows and MASK not in dictionary:
        dictionary = dictionary.with_symbols(MASK)
        doubt = (
            f"that the row after the dictionary's last is pretraining's {MASK}: fairseq takes it "
            "for that and cuts it off, and both sides here keep it"
        )
        hints.append(TextHint("mask_token", {"added_symbol": MASK}, doubt))
    elif checkpoint.is_bart and dictionary.symbols[rows:] == (MASK,) and MASK not in stored:
        dictionary = Dictionary(dictionary.symbols[:rows])
        doubt = f"that the embedding's last row is not {MASK}, which the stored task would append"
        hints.append(TextHint("mask_token", {"removed_symbol": MASK}, doubt))
    # With added symbols, the padding could be before or after them.
    elif len(dictionary) == len(stored) and 0 < rows - len(stored) == -len(stored) % PADDING_FACTOR:
        dictionary = _padded(dictionary, draft, path, rows)
        doubt = f"that {path.name} lacks nothing but its padding"
        hints.append(TextHint("padding_factor", {"padding_factor": PADDING_FACTOR}, doubt))
    if len(dictionary) != rows:
        hint = f"this is another model's dictionary; find its own and {HOW_TO_SUPPLY}"
        knows_languages = {"langs", "lang_pairs"} & checkpoint.task.keys()
        if checkpoint.is_bart and len(dictionary) < rows and not knows_languages:
            hint = f"--set langs=de,en,… names rows that are language tags; otherwise {hint}"
        raise SourceError(
            f"{path.name} makes {len(dictionary)} symbols with the special ones, "
            f"but the embedding has {rows} rows",
            hint=hint,
        )
    subwords = find_subwords(checkpoint, draft, dictionary, language)
    if typed := typed_tags(subwords, dictionary) if reads_tags else ():
        framing = replace(framing, typed=typed)
        doubt = f"that a text's tags, such as {typed[0]}, go past the subword model uncut"
        hints.append(TextHint("typed_tags", {"typed_tags": typed}, doubt))
    tokenizer = subwords.build(dictionary, max_length=max_length, framing=framing)
    encoders: wire.Subwords = {
        "language": language,
        "files": subwords.files,
        "hints": [hint.offer(draft) for hint in (*hints, *subwords.hints)],
    }
    vocabulary = Vocabulary(rows, tokenizer.aliases, path, subwords, dictionary, encoders, typed)
    return vocabulary, tokenizer


def _flag_overwrites(draft: Draft, path: Path, stored: Dictionary) -> None:
    """Have the reference read a copy with the flags without which today's fairseq refuses it."""
    text = read_text(path) if len(stored.ids) < len(stored) else ""
    if (flagged := with_overwrites(text)) != text:
        draft.texts.copies[path] = flagged.encode()
        draft.unproved.append(
            f"that the special symbols which {path.name} repeats take a second id, as they did "
            "before fairseq 0.10: both sides read them as flagged with #fairseq:overwrite"
        )


def _padded(dictionary: Dictionary, draft: Draft, path: Path, rows: int) -> Dictionary:
    """Some releases leave out the symbols with which fairseq rounds up a dictionary's size."""
    lacking = rows - len(dictionary)
    draft.notes.append(
        f"{path.name} is {lacking} short of the embedding's {rows:,} rows. It is padded with "
        f"madeupword symbols, as fairseq pads a dictionary to a multiple of {PADDING_FACTOR}."
    )
    fillers = (f"madeupword{number:04d}" for number in count())
    return dictionary.with_symbols(*islice((f for f in fillers if f not in dictionary), lacking))
