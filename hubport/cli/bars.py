"""The lines that show running steps in a terminal. They vanish when their steps end."""

from collections.abc import Iterator
from contextlib import contextmanager

from rich import progress
from rich.console import Console
from rich.table import Column, Table

from hubport.progress import Advance


class _Transfer(progress.ProgressColumn):
    """A bar and its counts, for a step that knows its bytes."""

    _parts = (progress.BarColumn(24), progress.DownloadColumn(), progress.TransferSpeedColumn())

    def render(self, task: progress.Task) -> Table:
        grid = Table.grid(padding=(0, 1))
        grid.add_row(*(part.render(task) for part in self._parts) if task.total else ())
        return grid


class Bars:
    """One display for all steps: two that are live at once leave each other's lines behind."""

    def __init__(self, console: Console) -> None:
        title = Column(no_wrap=True, overflow="ellipsis")
        self._display = progress.Progress(
            progress.SpinnerColumn(),
            progress.TextColumn(
                "{task.description}{task.fields[part]}", markup=False, table_column=title
            ),
            _Transfer(),
            progress.TimeElapsedColumn(),
            console=console,
            transient=True,
        )

    @contextmanager
    def step(self, title: str, total_bytes: int | None) -> Iterator[Advance]:
        display = self._display
        task = display.add_task(title, total=total_bytes or None, part="")
        display.start()
        try:
            yield lambda count: display.advance(task, count)
        finally:
            if len(display.tasks) == 1:
                display.stop()
            display.remove_task(task)

    def detail(self, part: str) -> None:
        for task in self._display.task_ids[-1:]:
            self._display.update(task, part=f": {part}")
