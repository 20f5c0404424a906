"""The vocabulary of a tokenizer that transformers 4 or 5 has loaded."""

from __future__ import annotations

from typing import Any

from .vocabulary import Vocabulary


def vocabulary_of(tokenizer: Any, max_length: int | None = None) -> Vocabulary:
    """`max_length` is the model's limit, for a tokenizer that states none of its own."""
    special = {
        role: tokenizer.convert_tokens_to_ids(token)
        for role, token in tokenizer.special_tokens_map.items()
        if isinstance(token, str)
    }
    return Vocabulary(special)
