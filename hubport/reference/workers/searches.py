"""What an original generates with its own settings, for `generate` to repeat with the folder's."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from .packing import packable


@packable
@dataclass
class Search:
    """One way of generating, on several inputs."""

    name: str
    """For the report, as in `greedy search`."""
    options: dict[str, Any]
    """What `generate` is told beyond the folder's generation config, such as `num_beams`."""
    ids: list[list[int]]
    """For each input, the new tokens with the closing one, and no start, prompt or padding."""
    probes: list[int] = field(default_factory=list)
    """The texts that it started from."""
    batch: int | None = None
    """Or the batch whose inputs it started from, where those are not text."""
    cut: int | None = None
    """Where the original was interrupted to save time, after how many new tokens.

    `generate` is interrupted there too. Unlike `max_new_tokens`, that keeps its own limit.
    """
