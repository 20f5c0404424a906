"""The original tokenizer as a whole: its entries and merges, its special tokens, its decoding."""

from __future__ import annotations

from dataclasses import dataclass, field

from .packing import packable


@packable
@dataclass
class Vocabulary:
    special: dict[str, int] = field(default_factory=dict)
    """The id of each special token, by its role in transformers, such as `pad_token`."""
    max_length: int | None = None
    """The most tokens that the original takes, where it has a limit."""

    def thinned(self) -> Vocabulary:
        """As much of it as the evidence file has room for."""
        return self
