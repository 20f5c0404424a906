"""The options that decide ColBERT's embeddings, as each version sets them unless told otherwise.

These, with `dim`, are all that is published of a training run's options.
"""

from collections.abc import Mapping
from typing import Any

_V2 = {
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
DEFAULTS: Mapping[int, Mapping[str, Any]] = {
    1: _V2 | {"doc_maxlen": 180, "mask_punctuation": False},
    2: _V2,
}
V1_OPTIONS = ("query_maxlen", "doc_maxlen", "mask_punctuation", "similarity")
"""The others were fixed in v1's code."""
