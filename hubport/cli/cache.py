"""`hubport cache`: what hubport keeps on this machine."""

import re
import shutil
from pathlib import Path

from rich.filesize import decimal
from rich.text import Text

from hubport.cache import cache_folder
from hubport.cli import views
from hubport.cli.flags import with_flags
from hubport.cli.help import Commands
from hubport.cli.terminal import Terminal

app = Commands("Show and free what hubport keeps on this machine.")

_SECTIONS = {
    "downloads": "checkpoints from URLs, buckets and releases",
    "unpacked": "the contents of archives",
    "publishing": "conversions that a failed publish left for the next",
    "hub": "links into the Hub's own cache, which `hf cache` manages",
}
# HUBPORT_CACHE may name a folder that is shared, so only what has such a name counts as ours.
_OURS = re.compile(r"[0-9a-f]{32,64}(\.json)?|locations|hubport-downloads-\w+")


@with_flags()
def list_cache(*, terminal: Terminal) -> None:
    """Show how much each part of the cache holds."""
    sizes = {name: sum(map(_size, _entries(name))) for name in _SECTIONS}
    sizes["runtimes"] = _size(cache_folder("runtimes"))
    uses = _SECTIONS | {"runtimes": "the original frameworks, which `hubport runtimes` manages"}
    rows = ((name, decimal(size), uses[name]) for name, size in sizes.items())
    terminal.show(Text(root := str(cache_folder(""))), {"path": root, "bytes": sizes})
    terminal.show(views.table(rows, styles=("bold", "", "dim")), {})


@with_flags()
def prune(*, terminal: Terminal) -> None:
    """Delete all but the runtimes that this hubport uses. No other run may be going on."""
    from hubport.reference.runtimes import RUNTIMES

    doomed = [path for name in _SECTIONS for path in _entries(name)]
    doomed += [folder for runtime in RUNTIMES.values() for folder in runtime.outdated]
    freed = sum(map(_size, doomed))
    for path in doomed:
        shutil.rmtree(path) if path.is_dir() else path.unlink()
    terminal.show(Text(f"Freed {decimal(freed)}"), {"freed_bytes": freed})


def _entries(section: str) -> list[Path]:
    return [path for path in cache_folder(section).glob("*") if _OURS.fullmatch(path.name)]


def _size(path: Path) -> int:
    """A file counts once, under however many names it is kept."""
    statuses = (each.lstat() for each in (path, *path.rglob("*")) if each.is_file())
    return sum({status.st_ino: status.st_size for status in statuses}.values())


app.add(list_cache, "list")
app.add(prune)
