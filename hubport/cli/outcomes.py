"""Shows how a conversion ended, alike for every command that makes or checks one."""

from collections.abc import Iterator
from contextlib import contextmanager

from rich.text import Text

import hubport
from hubport.cli import views
from hubport.cli.terminal import Terminal


def show_outcome(
    terminal: Terminal, model: "hubport.Summary", report: "hubport.Report | None"
) -> None:
    document = {
        "verdict": report.verdict if report else "unverified",
        "unproved": model.unproved,
        "warnings": model.warnings,
        "model": model.model_dump(mode="json"),
        "parity": report and report.model_dump(mode="json"),
    }
    terminal.show(views.summary(model), {})
    terminal.show(views.outcome(model, report), document)


@contextmanager
def showing_failed_parity(terminal: Terminal) -> Iterator[None]:
    try:
        yield
    except hubport.ParityError as failure:
        show_outcome(terminal, failure.model, failure.report)
        raise
    except hubport.UnprovedError:
        terminal.show(Text(end=""), {"verdict": "unverified"})
        raise
