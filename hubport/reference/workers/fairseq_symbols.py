"""Raw text to the ids of a fairseq dictionary, and back."""

from __future__ import annotations

from typing import Any, Mapping, Sequence

import numpy as np

from . import fairseq_text
from .recording import Generation
from .vocabulary import Vocabulary

MASK = "<mask>"
EXTRA_WORDS = 24


class Symbols:
    def __init__(self, dictionary: Any, request: Mapping[str, Any]) -> None:
        if len(dictionary) < request["rows"]:  # it was released without its padding
            dictionary.pad_to_multiple_(8)
        self.dictionary = dictionary
        self.subwords = fairseq_text.build_subwords(request["subwords"])
        self.words = [
            index
            for index, symbol in enumerate(dictionary.symbols)
            if index >= dictionary.nspecial and not _is_markup(symbol)
        ]
        """The ids that stand for text."""

    def line(self, text: str) -> str:
        """Its symbols, with a mask kept whole as `fill_mask` keeps it."""
        if MASK not in text or MASK not in self.dictionary:
            return str(self.subwords.encode(text))
        return f" {MASK} ".join(self.subwords.encode(span.rstrip()) for span in text.split(MASK))

    def ids(self, line: str, *, append_eos: bool = True) -> Any:
        return self.dictionary.encode_line(
            line, add_if_not_exist=False, append_eos=append_eos
        ).long()

    def decode(self, ids: Sequence[int]) -> str:
        return str(self.subwords.decode(" ".join(self.dictionary[index] for index in ids)))

    def vocabulary(
        self, max_length: int, tags: Sequence[str] = (), writes: Symbols | None = None
    ) -> Vocabulary:
        """`max_length` is the most ids that the model takes, and `tags` name its languages.

        The source side of a translation model must pass the target side as `writes`, because the
        folder's tokenizer encodes the one and decodes the other.
        """
        return Vocabulary(max_length=max_length)

    def generation(self, probe: int, limit: int, generated: Sequence[int]) -> Generation:
        """An untrained model repeats itself, so a sample of the dictionary is decoded as well."""
        ids, is_word = list(generated[:limit]), set(self.words).__contains__
        sample = np.random.RandomState(probe).choice(self.words, EXTRA_WORDS).tolist()
        words = [*filter(is_word, ids), *sample]
        return Generation(probe, limit, ids, words, self.decode(words))


def load_dictionary(path: str | None, rows: int) -> Any:
    """Without a file, one of placeholders."""
    from fairseq.data import Dictionary

    if path:
        return Dictionary.load(path)
    placeholder = Dictionary()
    while len(placeholder) < rows:
        placeholder.add_symbol(str(len(placeholder)))
    return placeholder


def _is_markup(symbol: str) -> bool:
    is_tag = len(symbol) > 2 and symbol[0] + symbol[-1] in ("[]", "__", "<>")
    return is_tag or symbol.startswith("madeupword")
