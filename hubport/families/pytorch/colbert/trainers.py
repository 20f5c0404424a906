"""The programs that train ColBERT models, and the options that decide their embeddings."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any

from .checkpoint import ColbertCheckpoint

OPTIONS: Mapping[str, Any] = {
    "query_maxlen": 32,
    "doc_maxlen": 220,
    "mask_punctuation": True,
    "attend_to_mask_tokens": False,
    "similarity": "cosine",
    "interaction": "colbert",
    # The markers. Despite their names, the `_id` fields hold tokens; the others are for display.
    "query_token_id": "[unused0]",
    "doc_token_id": "[unused1]",
    "query_token": "[Q]",
    "doc_token": "[D]",
}
"""With colbert-ai's defaults."""
MARKERS = ("query_token_id", "doc_token_id")
PLACEHOLDER = "marker_placeholder"
"""hubport's own option, for a difference that no trainer records. See `placeholder.py`."""
EXPANDS = "do_query_expansion"
"""PyLate's option. All other trainers fill a query up with [MASK]."""
PUBLISHED = {*OPTIONS, PLACEHOLDER, "dim", "model_name"}
"""All that may be published of a training run's options."""


@dataclass(frozen=True)
class Trainer:
    name: str
    defaults: Mapping[str, Any]
    flags: Collection[str]
    """The options that a run can change. The others are fixed in its code."""
    uses_placeholder: bool | None
    """None where that depends on the release, which a checkpoint does not name."""
    adds_markers: bool = False
    """Whether it appends markers that the vocabulary lacks, rather than read them as unknown."""
    ignores: Collection[str] = ()
    """Options that it stores and never reads."""


V2 = Trainer("ColBERT v2", OPTIONS, flags=OPTIONS, uses_placeholder=None)
PLAID_X = replace(V2, name="PLAID-X", uses_placeholder=True, adds_markers=True)
V1 = Trainer(
    "ColBERT v1",
    {**OPTIONS, "doc_maxlen": 180, "mask_punctuation": False},
    flags=("query_maxlen", "doc_maxlen", "mask_punctuation", "similarity"),
    uses_placeholder=True,
)
COLBERT_X = Trainer(
    "ColBERT-X",
    {**V1.defaults, "query_token_id": "[unused1]", "doc_token_id": "[unused2]"},
    flags=("query_maxlen", "doc_maxlen", "similarity"),
    uses_placeholder=True,
    adds_markers=True,
    ignores=("mask_punctuation",),
)

_ONLY_IN_PLAID_X = {"force_resize_embeddings", "kd_loss", "n_query_alternative", "shuffle_passages"}


def trainer_of(checkpoint: ColbertCheckpoint, tokenizer: Any | None) -> Trainer:
    """PLAID-X shows in its options, and ColBERT-X in two rows after the base model's tokens."""
    if checkpoint.version == 2:
        return V2 if _ONLY_IN_PLAID_X.isdisjoint(checkpoint.stored) else PLAID_X
    if tokenizer is None or not (rows := checkpoint.rows_under("roberta")):
        return V1
    markers = {COLBERT_X.defaults[key] for key in MARKERS}
    return COLBERT_X if rows == len(markers.union(tokenizer.get_vocab())) else V1
