"""A file of BPE codes, as subword-nmt or fastBPE learns it."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Literal

from hubport.errors import SourceError
from hubport.tokenization.text import read_text
from hubport.tokenization.tokenizer import no_fast_tokenizer

Merge = tuple[str, str]

END = " "
"""Ends a word, in place of the file's `</w>`, which a text could also spell."""

_VERSION = re.compile(r"#version:\s*0\.([12])(\.0+)*\s*")


@dataclass(frozen=True)
class Codes:
    path: Path
    program: Literal["subword_nmt", "fastbpe"]
    """By fairseq's name for it."""
    ranks: Mapping[Merge, int]
    end_is_apart: bool
    """In version 0.1 the end of a word is a symbol. Later it is part of the last character."""

    @classmethod
    def read(cls, path: Path) -> "Codes":
        lines = read_text(path).rstrip("\n").split("\n")
        version = _VERSION.fullmatch(lines[0])
        if lines[0].startswith("#version:") and not version:
            raise SourceError(f"{path}: subword-nmt reads no codes of {lines[0][1:60]!r}")
        has_counts = not version and len(lines[0].strip(" ").split(" ")) == 3
        ranks: dict[Merge, int] = {}
        skipped = int(bool(version))
        for number, line in enumerate(lines[skipped:], start=1 + skipped):
            fields = line.strip(" ").split(" ")
            if len(fields) != 2 + has_counts or not all(fields):
                expected = "<left> <right> <count>" if has_counts else "<left> <right>"
                raise SourceError(
                    f"{path}, line {number}: expected {expected!r}, found {line[:60]!r}"
                )
            ranks.setdefault((fields[0], re.sub(r"</w>\Z", END, fields[1])), number)
        if has_counts:
            return cls(path, "fastbpe", ranks, end_is_apart=False)
        return cls(path, "subword_nmt", ranks, end_is_apart=not version or version[1] == "1")

    def live_merges(self) -> list[Merge]:
        """The merges that some word can reach, in order.

        A piece comes about in the same way wherever it stands, so its own text shows how.
        """
        live = [merge for merge in self.ranks if self._last_merge("".join(merge)) == merge]
        made_at = {"".join(merge): self.ranks[merge] for merge in live}
        for merge in live:
            # The originals apply a merge all through a word before the next; tokenizers does not.
            if any(made_at.get(part, 0) > self.ranks[merge] for part in merge):
                cause = f"the merge on line {self.ranks[merge]} is ahead of its parts"
                raise no_fast_tokenizer(self.path, cause)
        return live

    def _last_merge(self, piece: str) -> Merge | None:
        parts = list(piece)
        if piece.endswith(END) and not self.end_is_apart:
            parts[-2:] = [piece[-2:]]
        while len(parts) > 2:
            if not (known := [pair for pair in pairwise(parts) if pair in self.ranks]):
                return None
            parts = _merged(parts, min(known, key=self.ranks.__getitem__))
        return (parts[0], parts[1]) if len(parts) == 2 else None


def _merged(parts: list[str], merge: Merge) -> list[str]:
    merged = parts[:1]
    for part in parts[1:]:
        if (merged[-1], part) == merge:
            merged[-1] += part
        else:
            merged.append(part)
    return merged
