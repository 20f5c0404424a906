"""What a stranger's config may not ask for, checked before transformers builds a model of it."""

import re
from collections.abc import Iterator
from typing import Any

from hubport.errors import SourceError
from hubport.parity.no_code import requests_for_code

MAX_LAYERS = 1000
MAX_LABELS = 1_000_000

# Widths cost nothing in a model without weights. Each of these costs an object.
_COUNTS = {r".*layers?|depths|.*_blocks": MAX_LAYERS, r"num_labels": MAX_LABELS}


def check_buildable(config: dict[str, Any]) -> None:
    for key in requests_for_code(config):
        raise SourceError(
            f"config.json has {key}, which could bring in remote code",
            hint=f"remove {key} if the model runs without it",
        )
    for key, count in _integers(config):
        for pattern, limit in _COUNTS.items():
            if count > limit and re.fullmatch(pattern, key):
                raise SourceError(f"config.json has {key} of {count:,}, more than {limit:,}")


def _integers(value: object, key: str = "") -> Iterator[tuple[str, int]]:
    if isinstance(value, int):
        yield key, value
    elif isinstance(value, list):
        for item in value:
            yield from _integers(item, key)
    elif isinstance(value, dict) and key != "label2id":
        for name, item in value.items():
            yield from _integers(item, str(name))
