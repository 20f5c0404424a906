"""`hubport families`: what converts, into which class, against which reference."""

from hubport.cli import views
from hubport.cli.flags import with_flags
from hubport.cli.terminal import Terminal
from hubport.registry import FAMILIES

_KEYS = ("framework", "name", "takes", "becomes", "reference")


@with_flags()
def families(*, terminal: Terminal) -> None:
    """Show what converts, into which class, and against which reference it is verified."""
    rows = [tuple(getattr(family, key) for key in _KEYS) for family in FAMILIES]
    entries = [dict(zip(_KEYS, row, strict=True)) for row in rows]
    terminal.show(views.table(rows, styles=("bold", "bold", "", "", "dim")), {"families": entries})
