"""Pictures, and what the original's image processor makes of them."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from .packing import packable


@packable
@dataclass
class Images:
    pixels: list[Any]
    """Bytes, as height × width × channels."""
