"""Where hubport keeps what it installs and downloads."""

import os
import shutil
from pathlib import Path

from platformdirs import user_cache_path

from hubport.errors import UsageError


def cache_folder(name: str) -> Path:
    root = Path(os.environ.get("HUBPORT_CACHE") or user_cache_path("hubport"))
    return root.expanduser().absolute() / name


def check_free(folder: Path, size: int, download: str) -> None:
    """Refuse a `download` for which the disk of `folder` has no room."""
    if size > (free := shutil.disk_usage(folder).free):
        raise UsageError(
            f"downloading {download} needs {size / 1e9:.2f} GB of disk space in {folder}, "
            f"and {free / 1e9:.2f} GB are free",
            hint="free some, as with `hubport cache prune`, or set HUBPORT_CACHE",
        )
