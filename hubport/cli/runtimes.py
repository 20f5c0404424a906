"""`hubport runtimes`: the original frameworks that verification runs."""

from typing import TYPE_CHECKING, Annotated

from typer import Argument

from hubport.cli import views
from hubport.cli.flags import with_flags
from hubport.cli.help import Commands
from hubport.cli.terminal import Terminal

if TYPE_CHECKING:
    from hubport.reference.runtimes import Runtime

app = Commands("Manage the original frameworks that verification runs.")

Names = Annotated[list[str], Argument(metavar="NAME...", help="As `runtimes list` gives them.")]


@with_flags()
def list_runtimes(*, terminal: Terminal) -> None:
    """Show each runtime, and where it is installed."""
    from hubport.reference.runtimes import RUNTIMES

    _show(terminal, list(RUNTIMES.values()))


@with_flags()
def install(names: Names, *, terminal: Terminal) -> None:
    """Install now what would otherwise be installed on first use."""
    runtimes = _named(names)
    for runtime in runtimes:
        runtime.install(terminal)
    _show(terminal, runtimes)


@with_flags()
def remove(names: Names, *, terminal: Terminal) -> None:
    """Delete runtimes from the cache."""
    runtimes = _named(names)
    for runtime in runtimes:
        runtime.remove()
    _show(terminal, runtimes)


def _named(names: list[str]) -> "list[Runtime]":
    from hubport.reference.runtimes import runtime_named

    return [runtime_named(name) for name in names]


def _show(terminal: Terminal, runtimes: "list[Runtime]") -> None:
    folders = {each.name: str(each.folder) if each.is_installed else None for each in runtimes}
    rows = (
        (each.name, each.description, f"{each.megabytes} MB", folders[each.name] or "not installed")
        for each in runtimes
    )
    entries = [
        {"name": name, "installed": bool(path), "path": path} for name, path in folders.items()
    ]
    terminal.show(views.table(rows, styles=("bold", "", "", "dim")), {"runtimes": entries})


app.add(list_runtimes, "list")
app.add(install)
app.add(remove)
