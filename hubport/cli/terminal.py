"""The one place where output goes: results, progress, errors and JSON."""

import json
import os
import signal
import sys
import time
from bisect import bisect_right
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, Self

from rich.console import Console, RenderableType
from rich.text import Text

from hubport.errors import HubportError, MissingLibraryError, RuntimeSetupError, UsageError
from hubport.progress import Advance, Progress

if TYPE_CHECKING:
    from hubport.cli.bars import Bars

INTERRUPTED = 130
DEFECT = 70
LONGEST_MESSAGE = 1800
LONGEST_HINT = 600
# The Action installs hubport without these for a job that only pushes.
_LARGE_LIBRARIES = ("torch", "transformers", "sentence_transformers", "scipy")
MOST_LINES = 20
SHORTEST_CUT = 240
"""A line that is cut still has room for a cause and its hint."""


class Terminal(Progress):
    """As a context, it turns any error into one message and an exit status."""

    def __init__(self, *, as_json: bool, is_quiet: bool = False) -> None:
        self._as_json = as_json
        self.is_quiet = is_quiet
        self._started = time.monotonic()
        self._bars: Bars | None = None
        self._document: dict[str, Any] = {}
        self._stderr = Console(stderr=True, markup=False, highlight=False, emoji=False)
        self._results = Console(stderr=as_json, markup=False, highlight=False, emoji=False)

    def show(self, view: RenderableType, document: Mapping[str, Any]) -> None:
        """Print a result, and add to the document that `--json` prints at the end."""
        self._results.print(view, soft_wrap=isinstance(view, Text))
        self._document.update(document)

    @contextmanager
    def step(self, title: str, total_bytes: int | None = None) -> Iterator[Advance]:
        if self.is_quiet or not self._stderr.is_terminal:
            if not self.is_quiet:
                self._stderr.print(f"{title}…", soft_wrap=True)
            yield lambda _: None
            return
        from hubport.cli.bars import Bars

        self._bars = self._bars or Bars(self._stderr)
        with self._bars.step(printable(title), total_bytes) as advance:
            yield advance

    def detail(self, part: str) -> None:
        if self._bars:
            self._bars.detail(printable(part))

    def finish(self, next_command: str | None = None) -> None:
        """End a long command with the time that it took, and with what a user usually does next."""
        if not self.is_quiet:
            minutes, seconds = divmod(round(time.monotonic() - self._started), 60)
            took = f"Done in {f'{minutes} min ' if minutes else ''}{seconds} s."
            ending = printable(f"{took} Next: {next_command}" if next_command else took)
            self._stderr.print(Text(ending, "dim"), soft_wrap=True)

    def notice(self, message: str) -> None:
        self._say("note", "yellow", message)

    @contextmanager
    def part(self) -> Iterator[dict[str, Any]]:
        """One of several jobs. It has a document of its own, and its failure ends only itself."""
        whole, self._document = self._document, {}
        try:
            yield self._document
        except Exception as error:
            self._explain(error)
        finally:
            self._document = whole

    def __enter__(self) -> Self:
        # A cancelled CI job should clean up as Ctrl-C does.
        self._on_terminate = signal.signal(signal.SIGTERM, signal.default_int_handler)
        return self

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        signal.signal(signal.SIGTERM, self._on_terminate)
        if error is not None and os.environ.get("HUBPORT_DEBUG"):
            return
        status = 0 if error is None else self._explain(error)
        if self._as_json:
            print(json.dumps(self._document, indent=2))
        if status:
            sys.exit(status)

    def _explain(self, error: BaseException) -> int:
        if isinstance(error, ModuleNotFoundError) and error.name in _LARGE_LIBRARIES:
            error = MissingLibraryError(error.name)
        match error:
            case HubportError():
                message, hint, status = error.message, error.hint, error.exit_status
            case KeyboardInterrupt():
                message, hint, status = "interrupted", None, INTERRUPTED
            case MemoryError():
                message, hint, status = "memory ran out", None, RuntimeSetupError.exit_status
            case OSError():
                message, hint, status = str(error), None, UsageError.exit_status
            case _:
                message, status = f"unexpected {type(error).__name__}: {error}", DEFECT
                hint = "this is a defect in hubport; HUBPORT_DEBUG=1 shows where"
        # Escaped first for the terminal, because an escape is longer than its character.
        self._say("error", "bold red", _fitted(printable(message), LONGEST_MESSAGE))
        if hint:
            self._say("hint", "cyan", _fitted(printable(hint), LONGEST_HINT))
        self._document["error"] = {
            "message": _fitted(message, LONGEST_MESSAGE),
            "hint": hint and _fitted(hint, LONGEST_HINT),
            "exit_status": status,
        }
        return status

    def _say(self, label: str, style: str, message: str) -> None:
        self._stderr.print(Text.assemble((f"{label}: ", style), printable(message)), soft_wrap=True)


def _fitted(text: str, most_characters: int) -> str:
    """Fit an error on one screen. Its start says what failed, and its end often what to do.

    The middle of the longest lines goes first, so that one cause cannot crowd out the others.
    """
    if os.environ.get("HUBPORT_DEBUG"):
        return text
    lines = text.split("\n")

    def size_at(width: int) -> int:
        return sum(min(len(line), width) + 1 for line in lines)

    widest = bisect_right(range(most_characters + 1), most_characters + 1, key=size_at) - 1
    *head, last = (_cut(line, max(widest, SHORTEST_CUT)) for line in lines)
    if len(lines) <= MOST_LINES and widest >= SHORTEST_CUT:
        return "\n".join([*head, last])

    def keeping(count: int) -> str:
        gap = f"  … {len(head) - count:,} more lines; HUBPORT_DEBUG=1 shows all …"
        return "\n".join([*head[:count], gap, last])

    counts = range(1, min(len(head), MOST_LINES - 1))
    return keeping(bisect_right(counts, most_characters, key=lambda count: len(keeping(count))))


def _cut(line: str, width: int) -> str:
    half = (width - len(" … ")) // 2
    return line if len(line) <= width else f"{line[:half]} … {line[-half:]}"


def printable(text: str) -> str:
    """Names come from strangers' files, and must not carry escape sequences to the terminal."""
    return "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in text)
