"""What is recorded of each adapter that a user can load. A model may have over a thousand."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Iterable

import numpy as np

from .digests import checksum
from .packing import packable

FRAMES = 4
COLUMNS = 32


@packable
@dataclass
class Adapter:
    language: str
    samples: int
    """It heard so many of the inputs of the last batch."""
    outputs: int
    logits: Any
    """Those of `sampled`."""
    checksum: int
    """Of all its tensors. It covers the units and outputs that `logits` do not show."""
    spelling: str | None
    """What its dictionary decodes from all of its symbols in a row, from the unknown one on."""

    @classmethod
    def of(
        cls, language: str, samples: int, logits: Any, tensors: Iterable[Any], spelling: str | None
    ) -> Adapter:
        total = sum(map(checksum, tensors))
        return cls(language, samples, logits.shape[-1], sampled(logits), total, spelling)


def sampled(logits: Any) -> Any:
    step = -(-logits.shape[-1] // COLUMNS)
    return logits[0][:, ::step].astype(np.float32)
