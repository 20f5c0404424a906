"""Where hubport keeps what it installs and downloads."""

import os
from pathlib import Path

from platformdirs import user_cache_path


def cache_folder(name: str) -> Path:
    root = Path(os.environ.get("HUBPORT_CACHE") or user_cache_path("hubport"))
    return root.expanduser().absolute() / name
