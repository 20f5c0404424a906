"""What the original's training objective gives on some labels."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from .packing import packable


@packable
@dataclass
class Loss:
    batch: int
    labels: Any
    """As transformers takes them, with -100 wherever nothing counts."""
    value: float
    """The mean over the labels that count."""
