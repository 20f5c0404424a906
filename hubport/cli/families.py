"""`hubport families`: what converts, into which class, against which reference."""

from hubport.cli import views
from hubport.cli.flags import Plugins, with_flags
from hubport.cli.terminal import Terminal

_COLUMNS = ("framework", "name", "takes", "becomes", "reference")


@with_flags()
def families(plugin: Plugins = None, *, terminal: Terminal) -> None:
    """Show what converts, into which class, and against which reference it is verified."""
    from hubport.plugins import load_plugins
    from hubport.registry import all_families

    known = all_families(load_plugins(plugin or ()))
    rows = [tuple(getattr(family, key) for key in _COLUMNS) for family in known]
    entries = [{key: getattr(family, key) for key in (*_COLUMNS, "switches")} for family in known]
    terminal.show(views.table(rows, styles=("bold", "bold", "", "", "dim")), {"families": entries})
