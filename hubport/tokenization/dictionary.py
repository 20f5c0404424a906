"""fairseq's dict.txt, which gives every symbol its id."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import ClassVar

from hubport.errors import SourceError
from hubport.tokenization.text import read_text

BOS, PAD, EOS, UNK, MASK = "<s>", "<pad>", "</s>", "<unk>", "<mask>"
_BUILT_IN = (BOS, PAD, EOS, UNK)
_OVERWRITE = "#fairseq:overwrite"
_SPECIAL_LINE = re.compile(r"\n<(?:s|/s|unk)> [0-9]+(?=\n)")
_PLAIN_LINES = re.compile(r"(?:[^ \n]++ [0-9]++\n)*+")


@dataclass(frozen=True)
class Dictionary:
    symbols: tuple[str, ...] = _BUILT_IN
    """By id. An overwritten symbol is here twice, and `index` finds the later one."""

    # As in fairseq, these stay put when the file overwrites their symbols.
    bos: ClassVar[int] = 0
    pad: ClassVar[int] = 1
    eos: ClassVar[int] = 2
    unk: ClassVar[int] = 3

    @classmethod
    def read(cls, path: Path) -> "Dictionary":
        text = with_overwrites(read_text(path))
        # A fast path for the usual file, since XLM-R's has a quarter of a million lines.
        if _PLAIN_LINES.fullmatch(text):
            plain = cls((*_BUILT_IN, *text.replace("\n", " ").split(" ")[:-1:2]))
            if len(plain.ids) == len(plain):
                return plain
        symbols = list(_BUILT_IN)
        seen = set(symbols)
        # Not splitlines(), which also breaks at U+2028 and U+0085: symbols may hold those.
        for number, line in enumerate(text.split("\n")[:-1], start=1):
            try:
                symbol, overwrites = _parse(line)
            except ValueError:
                raise SourceError(
                    f"{path}, line {number}: expected '<symbol> <count>', found {line[:60]!r}"
                ) from None
            if symbol in seen and not overwrites:
                raise SourceError(
                    f"{path}, line {number}: {symbol!r} is already in the dictionary",
                    hint=f"if it is meant to take a second id, end the line with {_OVERWRITE}",
                )
            seen.add(symbol)
            symbols.append(symbol)
        return cls(tuple(symbols))

    def __len__(self) -> int:
        return len(self.symbols)

    def __contains__(self, symbol: str) -> bool:
        return symbol in self.ids

    @cached_property
    def ids(self) -> Mapping[str, int]:
        return dict(zip(self.symbols, range(len(self)), strict=True))

    def index(self, symbol: str) -> int:
        return self.ids.get(symbol, self.unk)

    def with_symbols(self, *symbols: str) -> "Dictionary":
        """A dictionary that ends with those of `symbols` that this one lacks."""
        new = tuple(symbol for symbol in dict.fromkeys(symbols) if symbol not in self)
        return Dictionary(self.symbols + new) if new else self


def with_overwrites(text: str) -> str:
    """Flag the lines that repeat a special symbol, as camembert.v0's first three do.

    fairseq gave each a second id until 0.10, and has asked for the flag since.
    """
    return _SPECIAL_LINE.sub(rf"\g<0> {_OVERWRITE}", f"\n{text}")[1:]


def _parse(line: str) -> tuple[str, bool]:
    symbol, frequency = line.rstrip().rsplit(" ", 1)
    overwrites = frequency == _OVERWRITE
    if overwrites:
        symbol, frequency = symbol.rsplit(" ", 1)
    int(frequency)  # unused, but a line without one is not from a dictionary
    return symbol, overwrites
