"""Tells actions/cache what to keep, under which key, and whether this run should save it.

Only runtimes are kept. A checkpoint is converted once, and no later release would want it.
"""

import hashlib
import json
import os
from pathlib import Path

from hubport.action.inputs import Inputs
from hubport.action.runner import set_outputs
from hubport.cache import cache_folder
from hubport.reference.runtimes import RUNTIMES


def caches(inputs: Inputs) -> dict[str, str]:
    """Each model has its own key: models need different runtimes, and a saved cache is final."""
    (folder := cache_folder("runtimes")).mkdir(parents=True, exist_ok=True)
    identity = (inputs.model or inputs.from_, [each.folder.name for each in RUNTIMES.values()])
    digest = hashlib.sha256(repr(identity).encode()).hexdigest()[:24]
    return {
        "runtimes": str(folder),
        "runtimes-key": f"hubport-runtimes-{digest}",
        "mode": "save" if _is_on_default_branch() else "restore",
    }


def _is_on_default_branch() -> bool:
    """Only a cache that is saved there can be read by later releases and pull requests."""
    event = json.loads(Path(os.environ["GITHUB_EVENT_PATH"]).read_bytes())
    branch = event.get("repository", {}).get("default_branch")
    return os.environ["GITHUB_REF"] == f"refs/heads/{branch}"


if __name__ == "__main__":
    set_outputs(caches(Inputs.read()))
