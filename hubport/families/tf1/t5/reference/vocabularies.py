"""The two vocabularies of seqio, which cannot be installed without much of JAX and TensorFlow."""

from __future__ import annotations

import re
from typing import Callable, Sequence

import sentencepiece
from sentencepiece.sentencepiece_model_pb2 import ModelProto

from hubport.reference.workers import disclosures, vocabulary
from hubport.reference.workers.listing import Listing
from hubport.reference.workers.recording import Probe
from hubport.reference.workers.subword_models import SentencePieces, letters_for_bytes
from hubport.reference.workers.vocabulary import AddedToken, Example, Scores, Vocabulary
from hubport.reference.workers.wire import File

PAD, END = 0, 1
_FIRST_BYTE = 3


class Pieces:
    """The real sentencepiece, with the sentinels as further pieces in descending order."""

    def __init__(self, path: File, sentinels: int | None) -> None:
        disclosures.patch("T5's vocabulary: adding the sentinels and </s> is reimplemented")
        plain = sentencepiece.SentencePieceProcessor(model_file=str(path))
        proto = ModelProto.FromString(plain.serialized_model_proto())
        if not any(each.piece.lstrip("▁") == "<extra_id_0>" for each in proto.pieces):
            for n in reversed(
                range(disclosures.hint("extra_ids") if sentinels is None else sentinels)
            ):
                proto.pieces.add(
                    piece=f"▁<extra_id_{n}>", type=ModelProto.SentencePiece.USER_DEFINED
                )
        self._model = sentencepiece.SentencePieceProcessor(model_proto=proto.SerializeToString())
        self.words = [
            n
            for n, each in enumerate(proto.pieces)
            if not vocabulary.is_markup(each.piece.lstrip("▁"))
        ]

    def encode(self, *texts: str) -> Probe:
        ids = [each for text in texts for each in (*self._model.encode(text), END)]
        pieces = [each for text in texts for each in self._model.encode(text, out_type=str)]
        return Probe(list(texts), ids, pieces)

    def decode(self, ids: list[int]) -> str:
        return str(self._model.decode(ids))

    def described(self, length: int) -> Vocabulary:
        """transformers' users know a sentinel by its name without the space."""
        model, encode = SentencePieces.of(self._model), self._model.encode
        names = [re.sub(r"^▁(?=<extra_id_\d+>$)", "", piece) for piece in model.pieces]
        sentinels = {n: name for n, name in enumerate(names) if name != model.pieces[n]}
        whole = _described(self, names, self._model.unk_id(), length, encode)
        for index, name in sentinels.items():
            text = f"{name} a {name}, b {name} {name}ly"
            whole.added.append(AddedToken(index, in_text=Example(text, encode(text))))
        if sentinels:
            ids = [self.words[0], *sentinels, self.words[0]]
            whole.decodings.append(Example(self.decode(ids), ids))
        special = [names[index] for index in whole.special.values()]
        whole.encodings = vocabulary.normalizer_examples(special, encode)
        whole.word = vocabulary.plain_word(self.words, encode, self.decode)
        if (scores := model.scores()) is not None:
            whole.scores = Scores.of(list(map(scores.get, names)), bars_others=True)
        if (merges := model.merges()) is not None:
            whole.merges = Listing.of(merges)
        return whole


class Bytes:
    def __init__(self) -> None:
        disclosures.patch("ByT5's vocabulary of bytes is reimplemented")
        self.words = list(range(_FIRST_BYTE, _FIRST_BYTE + 256))

    def encode(self, *texts: str) -> Probe:
        return Probe(list(texts), [each for text in texts for each in (*self._ids(text), END)])

    def decode(self, ids: list[int]) -> str:
        return bytes(each - _FIRST_BYTE for each in ids).decode(errors="ignore")

    def described(self, length: int) -> Vocabulary:
        names = ["<pad>", "</s>", "<unk>", *letters_for_bytes()]
        return _described(self, names, names.index("<unk>"), length, self._ids)

    def _ids(self, text: str) -> list[int]:
        return [byte + _FIRST_BYTE for byte in text.encode()]


def _described(
    own: Pieces | Bytes,
    names: Sequence[str],
    unknown: int,
    length: int,
    encode: Callable[[str], list[int]],
) -> Vocabulary:
    roles = {"pad_token": PAD, "eos_token": END, "unk_token": unknown}
    return Vocabulary(
        roles,
        length,
        entries=Listing.of(names),
        added=vocabulary.special_tokens({names[n]: n for n in roles.values()}, encode),
        decodings=vocabulary.decodings(own.words, encode, own.decode),
        options=dict(vocabulary.USUAL_OPTIONS),
        inputs=vocabulary.inputs_of(has_token_types=False),
    )
