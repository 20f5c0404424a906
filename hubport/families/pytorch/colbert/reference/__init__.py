"""colbert-ai, and the text preparation of its forks."""

from __future__ import annotations

from hubport.reference.workers.wire import File, Request


class ColbertRequest(Request):
    """`config` and `tokenizer` are None where they are the base model's, and so are hints."""

    version: int
    weights: File
    metadata: File | None
    config: File | None
    tokenizer: File | None
    overridden: list[str]
    """The keys that the user gave to `--set`. Their values are hints."""
    texts: list[str]
