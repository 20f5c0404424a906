"""Telling a vocabulary file by its content, and which side of a translation model it is for."""

import re
from collections.abc import Sequence
from enum import Enum
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Literal

from hubport.errors import SourceError
from hubport.tokenization.text import read_bytes, read_json, tidy

Side = Literal[0, 1]
"""The source or the target."""
Languages = tuple[str | None, str | None]

_SIDE_WORDS = (("src", "source"), ("tgt", "trg", "target"))
_LINES_READ = 2000
_ENTRY = re.compile(r"[^ ]+ -?\d+( #fairseq:overwrite)?")
_MERGE = re.compile(r"[^ ]+ [^ ]+( \d+)?")
# A protobuf that starts with a piece: its length, then its text and its score.
_FIRST_PIECE = re.compile(rb"\n.\n.[^\x15]{1,64}\x15", re.DOTALL)


class Kind(Enum):
    TOKENIZER = "a tokenizer.json"
    WORDPIECE = "a WordPiece vocabulary"
    DICTIONARY = "a fairseq dictionary"
    ENCODER = "an encoder.json"
    MERGES = "a list of BPE merges"
    SENTENCEPIECE = "a SentencePiece model"

    def fits(self, name: str) -> bool:
        """Whether a file of this kind usually has such a name."""
        return any(fnmatchcase(name, usual) for usual in _USUAL_NAMES[self])


_USUAL_NAMES = {
    Kind.TOKENIZER: ("tokenizer.json",),
    Kind.WORDPIECE: ("vocab.txt",),
    Kind.DICTIONARY: ("dict.txt", "model_dict*.txt"),
    Kind.ENCODER: ("encoder.json", "vocab.json", "target_vocab.json", "vocab-???.json"),
    Kind.MERGES: ("vocab.bpe", "merges.txt", "bpecodes", "bpe.codes"),
    Kind.SENTENCEPIECE: ("*.model", "*.spm"),
}


def kind_of(path: Path) -> Kind | None:
    """Most of its lines decide, so that a file with a bad one reaches the reader that names it."""
    content = read_bytes(path)
    if _FIRST_PIECE.match(content):
        return Kind.SENTENCEPIECE
    text = tidy(content).decode(errors="replace")
    if re.match(r'\s*\{\s*"', text):
        return _kind_of_json(path)
    lines = [line.strip(" ") for line in text.split("\n")[:-1]]
    if {"[UNK]", "[CLS]", "<unk>"}.intersection(lines):
        return Kind.WORDPIECE
    first = lines[:_LINES_READ]
    for kind, line in ((Kind.DICTIONARY, _ENTRY), (Kind.MERGES, _MERGE)):
        if sum(1 for each in first if line.fullmatch(each)) > len(first) / 2:
            return kind
    return None


def by_side(files: Sequence[Path], languages: Languages = (None, None)) -> list[Path]:
    """Two files as source and target: as their names say, or else in their order."""
    first, second = (side_named(path, languages) for path in files)
    is_reversed = first != second and (first == 1 or second == 0)
    return list(reversed(files) if is_reversed else files)


def side_named(path: Path, languages: Languages) -> int | None:
    """The side whose language is a word of the file's name, as `en` is in `vocab.de-en.en`."""
    name = path.name
    if all(languages):
        for pair in (languages, languages[::-1]):
            name = name.replace("-".join(map(str, pair)), "")
    named = [
        side
        for side, words in enumerate(_SIDE_WORDS)
        if any(_has_word(name, word) for word in (*words, languages[side]) if word)
    ]
    return named[0] if len(named) == 1 else None


def _has_word(name: str, word: str) -> bool:
    return bool(re.search(rf"(?<![a-z]){re.escape(word)}(?![a-z])", name, re.IGNORECASE))


def _kind_of_json(path: Path) -> Kind | None:
    try:
        content = read_json(path)
    except SourceError:
        return None
    if isinstance(model := content.get("model"), dict) and "vocab" in model:
        return Kind.TOKENIZER
    ids = list(content.values())
    # Settings may be all numbers too, but do not count up from zero.
    is_vocabulary = all(type(each) is int for each in ids) and {0, 1, 2, 3} <= set(ids)
    return Kind.ENCODER if is_vocabulary else None
