"""The tokenizers of the TensorFlow research models, by other code than the converted ones use."""

from __future__ import annotations

import json
import re
import unicodedata
from pathlib import Path
from typing import Any, Callable, ClassVar, Mapping, Protocol, Sequence

import numpy as np
import sentencepiece

from .. import disclosures, text_batches
from ..listing import Listing
from ..recording import Probe
from ..subword_models import (
    SentencePieces,
    byte_level_merges,
    ends_number_with_comma,
    letters_for_bytes,
)
from ..vocabulary import (
    USUAL_OPTIONS,
    Example,
    Scores,
    Vocabulary,
    decodings,
    inputs_of,
    normalizer_examples,
    plain_word,
    special_tokens,
)
from ..wire import File, TokenizerFiles

_SPACE_MARK = "▁"
_END_OF_TEXT = "<|endoftext|>"
_BERT_ROLES = {"cls_token": "[CLS]", "sep_token": "[SEP]", "mask_token": "[MASK]"}
_JOINS_PREVIOUS = re.compile(r" (?=[.?!,]|n't|'m|'s|'ve|'re)")
_GPT2_WORD = r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+"


class Tokenizer(text_batches.Words, Protocol):
    pad: int
    separator: int | None
    """The id that closes each text, if there is one."""

    def encode(self, *texts: str) -> Probe: ...

    def vocabulary(self, max_length: int) -> Vocabulary:
        """`max_length` is the most tokens that the model takes."""


def load_tokenizer(files: TokenizerFiles, lower_case: bool) -> Tokenizer:
    """The tokenizer that a request describes. WordPiece needs TensorFlow imported first."""
    if files["kind"] == "wordpiece":
        return WordPiece(files["vocab"], lower_case=lower_case)
    if files["kind"] == "gpt2":
        return BytePairs(files["encoder"], files["merges"])
    kind = AlbertPieces if files["kind"] == "albert" else PlainPieces
    return kind(files["model"], lower_case=lower_case)


class WordPiece:
    """Google's own tokenization.py."""

    names: ClassVar = {**_BERT_ROLES, "unk_token": "[UNK]", "pad_token": "[PAD]"}

    def __init__(self, vocab: File, *, lower_case: bool) -> None:
        from bert import tokenization

        tokenization.FLAGS.mark_as_parsed()
        self._google = tokenization.FullTokenizer(vocab, do_lower_case=lower_case)
        self._google.wordpiece_tokenizer.unk_token = self.names["unk_token"]
        # An id is a line number in the code that trained the models. The packaged copy
        # skips a repeated token instead, and so shifts all that follow it.
        with Path(vocab).open("rb") as lines:
            self._tokens = [line.decode("utf-8", "ignore").strip() for line in lines]
        self._ids = {token: number for number, token in enumerate(self._tokens)}
        disclosures.patch("WordPiece: an id is the token's line number, as in Google's release")
        self.pad = self._ids.get(self.names["pad_token"], 0)
        self.separator: int | None = self._ids[self.names["sep_token"]]
        self.words = [n for n, token in enumerate(self._tokens) if not _is_special(token)]

    def encode(self, *texts: str) -> Probe:
        tokens = _framed([self._pieces(text) for text in texts], self.names)
        return Probe(list(texts), [self._ids[token] for token in tokens])

    def decode(self, ids: list[int]) -> str:
        return " ".join(self._tokens[each] for each in ids).replace(" ##", "")

    def vocabulary(self, max_length: int) -> Vocabulary:
        def encode(text: str) -> list[int]:
            return self.encode(text).ids[1:-1]

        def decode(ids: list[int]) -> str:
            """Google's code cannot decode. It is the custom to close the gap before punctuation."""
            words = [self._tokens[ids[0]]]
            for token in (self._tokens[each] for each in ids[1:]):
                words.append(
                    token[2:] if token[:2] == "##" else _JOINS_PREVIOUS.sub("", f" {token}")
                )
            return "".join(words)

        is_unused = np.array([not t or self._ids[t] != n for n, t in enumerate(self._tokens)])
        roles = {role: self._ids[t] for role, t in self.names.items() if t in self._ids}
        roles.update(pad_token=self.pad)
        words = [n for n in self.words if not is_unused[n] and " " not in self._tokens[n]]
        vocabulary = _described(self._tokens, roles, max_length, encode, is_unused)
        vocabulary.decodings = decodings(words, encode, decode)
        vocabulary.options["do_lower_case"] = self._google.basic_tokenizer.do_lower_case
        # Google's code gives up on a word that is longer than this.
        longest = self._google.wordpiece_tokenizer.max_input_chars_per_word
        letter = next((c for c in "aeiost01" if {c, f"##{c}"} <= self._ids.keys()), "a")
        limits = (letter * longest, letter * (longest + 1))
        vocabulary.encodings = [Example(word, encode(word)) for word in limits]
        return vocabulary

    def _pieces(self, text: str) -> list[str]:
        return list(self._google.tokenize(text))


class AlbertPieces:
    """The real sentencepiece, between the steps that ALBERT puts before and after it."""

    _pads: tuple[str, ...] = ("<pad>",)

    def __init__(self, model: File, *, lower_case: bool) -> None:
        self._model = sentencepiece.SentencePieceProcessor(model_file=str(model))
        self._disclose()
        self._lower_case = lower_case
        pads = (self._model.piece_to_id(pad) for pad in self._pads)
        self.pad = next((pad for pad in pads if pad != self._model.unk_id()), 0)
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
        def encode(text: str) -> list[int]:
            return list(self._model.piece_to_id(self._pieces(self._cleaned(text))))

        model = SentencePieces.of(self._model)
        model.trained = {p: s for p, s in model.trained.items() if not self._is_recut(p)}
        roles = self._roles({piece: index for index, piece in enumerate(model.pieces)})
        roles.update(unk_token=self._model.unk_id(), pad_token=self.pad)
        vocabulary = _described(model.pieces, roles, max_length, encode)
        words = [n for n in self.words if not self._model.is_control(n) and n not in roles.values()]
        vocabulary.decodings = decodings(words, encode, self.decode)
        vocabulary.word = plain_word(words, encode, self.decode)
        special = [model.pieces[index] for index in sorted(set(roles.values()))]
        vocabulary.encodings = normalizer_examples(special, encode)
        vocabulary.options["do_lower_case"] = self._lower_case
        if (scores := model.scores()) is not None:
            vocabulary.scores = Scores.of(list(map(scores.get, model.pieces)), bars_others=True)
        if (merges := model.merges()) is not None:
            vocabulary.merges = Listing.of(merges)
        return vocabulary

    def _roles(self, ids: Mapping[str, int]) -> dict[str, int]:
        roles = {role: ids[token] for role, token in _BERT_ROLES.items() if token in ids}
        return {**roles, "bos_token": ids["[CLS]"], "eos_token": ids["[SEP]"]}

    def _disclose(self) -> None:
        disclosures.patch("ALBERT's tokenizer: the steps around SentencePiece are reimplemented")

    def _is_recut(self, piece: str) -> bool:
        return ends_number_with_comma(piece)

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
            if self._is_recut(piece):
                number = piece[:-1].replace(_SPACE_MARK, "")
                pieces += [*self._model.encode(number, out_type=str), ","]
            else:
                pieces.append(piece)
        return pieces


class PlainPieces(AlbertPieces):
    """The real sentencepiece alone, as BERT's forks for other languages use it."""

    _pads = ("<pad>", "[PAD]")

    def _disclose(self) -> None:
        disclosures.assume("that the training code gave its text to SentencePiece uncleaned")

    def _is_recut(self, piece: str) -> bool:
        return False

    def _cleaned(self, text: str) -> str:
        return text.lower() if self._lower_case else text


class BytePairs:
    """GPT-2's byte-level BPE, in plain Python."""

    def __init__(self, encoder: File, merges: File) -> None:
        import regex  # type: ignore[import-untyped]

        self._ids: dict[str, int] = json.loads(Path(encoder).read_text(encoding="utf-8"))
        self._tokens = {number: token for token, number in self._ids.items()}
        lines = Path(merges).read_text(encoding="utf-8").split("\n")[1:]  # after the version
        self._ranks = {tuple(line.split()): rank for rank, line in enumerate(lines) if line}
        disclosures.patch("GPT-2's byte-level BPE is reimplemented")
        self._letters = letters_for_bytes()
        self._word = regex.compile(_GPT2_WORD)
        self.pad = self._ids.get(_END_OF_TEXT, 0)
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
        def encode(text: str) -> list[int]:
            return self.encode(text).ids

        # GPT-2 has one special token, and it is the custom to pad with that too.
        names = ("bos_token", "eos_token", "pad_token", "unk_token")
        roles = dict.fromkeys(names, self.pad) if _END_OF_TEXT in self._ids else {}
        tokens = [self._tokens.get(index) for index in range(max(self._tokens) + 1)]
        merges, made = byte_level_merges(self._ranks, self._ids)
        vocabulary = _described(tokens, roles, max_length, encode)
        vocabulary.merges = Listing.of(merges)
        words = [index for index in self.words if self._tokens[index] in made]
        vocabulary.decodings = decodings(words, encode, self.decode)
        return vocabulary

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


def _described(
    tokens: Sequence[str | None],
    roles: Mapping[str, int],
    max_length: int,
    encode: Callable[[str], list[int]],
    is_unused: Any = None,
) -> Vocabulary:
    """What the three tokenizers have in common."""
    ids = [index for index in roles.values() if is_unused is None or not is_unused[index]]
    special = {str(tokens[index]): index for index in ids}
    return Vocabulary(
        dict(roles),
        max_length,
        entries=Listing.of(tokens),
        is_unused=is_unused,
        added=special_tokens(special, encode, roles.get("mask_token")),
        options=dict(USUAL_OPTIONS),
        inputs=inputs_of(has_token_types="sep_token" in roles),
    )


def _framed(segments: list[list[str]], names: Mapping[str, str] = _BERT_ROLES) -> list[str]:
    closed = (token for segment in segments for token in (*segment, names["sep_token"]))
    return [names["cls_token"], *closed]


def _is_special(token: str) -> bool:
    return len(token) > 2 and token[0] + token[-1] in ("[]", "<>")
