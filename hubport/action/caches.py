"""Tells actions/cache what to keep, and under which keys."""

import hashlib
import os
from pathlib import Path

from hubport.action.inputs import Inputs
from hubport.action.runner import set_outputs
from hubport.cache import cache_folder
from hubport.project import FILE_NAME
from hubport.reference.runtimes import RUNTIMES


def caches(inputs: Inputs) -> dict[str, str]:
    """A saved cache never changes, so each model has its own: another may need other content."""
    pins = [runtime.folder.name for runtime in RUNTIMES.values()]
    config = Path(inputs.config or FILE_NAME)
    sources = config.read_bytes() if config.is_file() else None
    release = inputs.release or os.environ.get("GITHUB_REF_NAME")
    return {
        **_cache("runtimes", inputs.model or inputs.from_, pins),
        **_cache("downloads", inputs.model, inputs.from_, sources, release),
    }


def _cache(name: str, *identity: object) -> dict[str, str]:
    (folder := cache_folder(name)).mkdir(parents=True, exist_ok=True)
    digest = hashlib.sha256(repr(identity).encode()).hexdigest()[:24]
    return {name: str(folder), f"{name}-key": f"hubport-{name}-{digest}"}


if __name__ == "__main__":
    set_outputs(caches(Inputs.read()))
