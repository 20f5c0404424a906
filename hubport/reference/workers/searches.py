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
    outputs: int | None = None
    """The size of the original's vocabulary, where the folder may have added ids to it."""
    barred: list[int] | None = None
    """The ids that the original never generates.

    Giving them also says that `Recording.generation_config` is complete: the folder may have no
    other setting that changes a search.
    """
    scores_forced_tokens: bool = False
    """For a beam search in which a forced token adds its log-probability, as none does in
    transformers. The judge corrects that in memory, and the softmax over added ids with it.
    """
    rows: list[int] | None = None
    """Those of the `batch` that it started from, unless they are the first."""
