"""The tokenizers of the TensorFlow research models, by other code than the converted ones use."""

from __future__ import annotations

import json
import unicodedata
from pathlib import Path
from typing import Any, Protocol

from . import text_batches
from .recording import Probe
from .vocabulary import Vocabulary

_SPACE_MARK = "▁"
_GPT2_WORD = r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+"


class Tokenizer(Protocol):
    pad: int
    separator: int | None
    """The id that closes each text, if there is one."""
    words: list[int]
    """The ids of ordinary tokens."""

    def encode(self, *texts: str) -> Probe: ...

    def decode(self, ids: list[int]) -> str: ...

    def vocabulary(self, max_length: int) -> Vocabulary:
        """`max_length` is the most tokens that the model takes."""


def load_tokenizer(described: dict[str, Any]) -> Tokenizer:
    """The tokenizer that a request describes. WordPiece needs TensorFlow imported first."""
    if described["kind"] == "wordpiece":
        return WordPiece(described["vocab"], lower_case=described["lower_case"])
    if described["kind"] == "albert":
        return AlbertPieces(described["model"], lower_case=described["lower_case"])
    return BytePairs(described["encoder"], described["merges"])


def probes_and_batches(
    tokenizer: Tokenizer, texts: list[list[str]], length: int
) -> tuple[list[Probe], list[text_batches.TokenBatch]]:
    """Tokenize `texts` and some of the vocabulary's own, and batch a few, up to `length` long."""
    own = text_batches.vocabulary_texts(tokenizer.words, tokenizer.decode)
    probes = [tokenizer.encode(*text) for text in texts + own]
    probes.append(text_batches.long_probe(probes, tokenizer.encode, length))
    closed = tokenizer.separator is not None
    return probes, text_batches.batches_of(probes, length, tokenizer.pad, closed=closed)


class WordPiece:
    """Google's own tokenization.py."""

    def __init__(self, vocab: str, *, lower_case: bool) -> None:
        from bert import tokenization

        tokenization.FLAGS.mark_as_parsed()
        self._google = tokenization.FullTokenizer(vocab, do_lower_case=lower_case)
        # An id is a line number in the code that trained the models. The packaged copy
        # skips a repeated token instead, and so shifts all that follow it.
        with Path(vocab).open("rb") as lines:
            self._tokens = [line.decode("utf-8", "ignore").strip() for line in lines]
        self._ids = {token: number for number, token in enumerate(self._tokens)}
        self.pad = self._ids.get("[PAD]", 0)
        self.separator: int | None = self._ids["[SEP]"]
        self.words = [n for n, token in enumerate(self._tokens) if not _is_special(token)]

    def encode(self, *texts: str) -> Probe:
        tokens = _framed([self._google.tokenize(text) for text in texts])
        return Probe(list(texts), [self._ids[token] for token in tokens])

    def decode(self, ids: list[int]) -> str:
        return " ".join(self._tokens[each] for each in ids).replace(" ##", "")

    def vocabulary(self, max_length: int) -> Vocabulary:
        return Vocabulary(max_length=max_length)


class AlbertPieces:
    """The real sentencepiece, between the steps that ALBERT puts before and after it."""

    def __init__(self, model: str, *, lower_case: bool) -> None:
        import sentencepiece

        self._model = sentencepiece.SentencePieceProcessor(model_file=model)
        self._lower_case = lower_case
        self.pad = max(self._model.pad_id(), 0)
        self.separator: int | None = self._model.piece_to_id("[SEP]")
        pieces = map(self._model.id_to_piece, range(len(self._model)))
        self.words = [n for n, piece in enumerate(pieces) if not _is_special(piece)]

    def encode(self, *texts: str) -> Probe:
        segments = [self._pieces(self._cleaned(text)) for text in texts]
        pieces = [piece for segment in segments for piece in segment]
        return Probe(list(texts), self._model.piece_to_id(_framed(segments)), pieces)

    def decode(self, ids: list[int]) -> str:
        return str(self._model.decode(ids))

    def vocabulary(self, max_length: int) -> Vocabulary:
        return Vocabulary(max_length=max_length)

    def _cleaned(self, text: str) -> str:
        decomposed = unicodedata.normalize("NFKD", " ".join(text.split()))
        plain = "".join(each for each in decomposed if not unicodedata.combining(each))
        return plain.lower() if self._lower_case else plain

    def _pieces(self, text: str) -> list[str]:
        """ALBERT takes the comma off a piece such as `1999,` and segments the number again.

        The number then starts a word even where the piece did not: ALBERT means to take that space
        mark off, but its test for one never holds.
        """
        pieces: list[str] = []
        for piece in self._model.encode(text, out_type=str):
            if piece.endswith(",") and piece[-2:-1].isdigit():
                number = piece[:-1].replace(_SPACE_MARK, "")
                pieces += [*self._model.encode(number, out_type=str), ","]
            else:
                pieces.append(piece)
        return pieces


class BytePairs:
    """GPT-2's byte-level BPE, in plain Python."""

    def __init__(self, encoder: str, merges: str) -> None:
        import regex  # type: ignore[import-untyped]

        self._ids: dict[str, int] = json.loads(Path(encoder).read_text(encoding="utf-8"))
        self._tokens = {number: token for token, number in self._ids.items()}
        lines = Path(merges).read_text(encoding="utf-8").split("\n")[1:]  # after the version
        self._ranks = {tuple(line.split()): rank for rank, line in enumerate(lines) if line}
        self._letters = _letters_for_bytes()
        self._word = regex.compile(_GPT2_WORD)
        self.pad = self._ids.get("<|endoftext|>", 0)
        self.separator: int | None = None
        self.words = [n for n, token in self._tokens.items() if not token.startswith("<|")]

    def encode(self, *texts: str) -> Probe:
        words = [word for text in texts for word in self._word.findall(text)]
        tokens = [token for word in words for token in self._merged(word)]
        return Probe(list(texts), [self._ids[token] for token in tokens])

    def decode(self, ids: list[int]) -> str:
        letters = "".join(self._tokens[each] for each in ids)
        return bytes(map(self._letters.index, letters)).decode("utf-8", "replace")

    def vocabulary(self, max_length: int) -> Vocabulary:
        return Vocabulary(max_length=max_length)

    def _merged(self, word: str) -> list[str]:
        symbols = [self._letters[byte] for byte in word.encode("utf-8")]
        while known := [pair for pair in zip(symbols, symbols[1:]) if pair in self._ranks]:
            first, second = min(known, key=self._ranks.__getitem__)
            merged: list[str] = []
            for symbol in symbols:
                if symbol == second and merged[-1:] == [first]:
                    merged[-1] += symbol
                else:
                    merged.append(symbol)
            symbols = merged
        return symbols


def _letters_for_bytes() -> str:
    """A visible Latin-1 character stands for itself, and the other bytes count on from U+0100."""
    spare = iter(range(256, 512))
    visible = [chr(byte).isprintable() and byte != ord(" ") for byte in range(256)]
    return "".join(chr(byte if visible[byte] else next(spare)) for byte in range(256))


def _framed(segments: list[list[str]]) -> list[str]:
    return ["[CLS]", *(token for segment in segments for token in (*segment, "[SEP]"))]


def _is_special(token: str) -> bool:
    return len(token) > 2 and token[0] + token[-1] in ("[]", "<>")
