"""Where hubport keeps what it installs and downloads."""

import os
import shutil
from pathlib import Path

from platformdirs import user_cache_path

from hubport.errors import UsageError


def cache_folder(name: str) -> Path:
    root = Path(os.environ.get("HUBPORT_CACHE") or user_cache_path("hubport"))
    return root.expanduser().absolute() / name


def check_free(place: Path, size: int, work: str) -> None:
    """Refuse `work` that would put `size` bytes on the disk of `place`, which need not exist."""
    if size > (free := free_bytes(place)):
        raise UsageError(
            f"{work} needs about {size / 1e9:.2f} GB of disk space in {place}, "
            f"and {free / 1e9:.2f} GB are free",
            hint="free some, as with `hubport cache prune`, or use another disk: "
            "HUBPORT_CACHE moves hubport's own files, and HF_HUB_CACHE the downloads from the Hub",
        )


def free_bytes(place: Path) -> int:
    return shutil.disk_usage(nearest_folder(place)).free


def nearest_folder(place: Path) -> Path:
    return next(each for each in (place, *place.resolve().parents) if each.is_dir())
