"""Progress reports from slow steps to their caller."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

Advance = Callable[[int], None]


class Progress:
    """Says nothing. Subclass it to show progress."""

    @contextmanager
    def step(self, title: str, total_bytes: int | None = None) -> Iterator[Advance]:
        """Span one step. The function that it yields counts bytes towards `total_bytes`."""
        yield lambda _: None

    def detail(self, part: str) -> None:
        """Say which part of the current step has begun."""

    def notice(self, message: str) -> None:
        """Pass on something that happened during the run and that the user should know."""


SILENT = Progress()
