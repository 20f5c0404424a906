"""Runs a module of this package once for each version of its code and of its runtime."""

import hashlib
import re
import shutil
import subprocess
import sys
from pathlib import Path

from filelock import FileLock

from hubport.reference.runtimes import RUNTIMES

ROOT = Path(__file__).parent.parent
PYTEST_CACHE = ROOT / ".pytest_cache/d/forged"


def forged(module, cache=PYTEST_CACHE):
    """The folder of checkpoints that `python -m forge.MODULE` writes. Copy one to change it."""
    folder = cache / f"{module}-{version_of(module)}"
    cache.mkdir(parents=True, exist_ok=True)
    with FileLock(cache / f"{module}.lock"):
        if not folder.exists():
            shutil.rmtree(partial := cache / f"{module}.partial", ignore_errors=True)
            command = [sys.executable, "-m", f"forge.{module}", partial]
            run = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
            assert run.returncode == 0, run.stderr[-4000:]
            partial.rename(folder)
    return folder


def version_of(module):
    """Changes with the module's own files, and with the pins of each runtime that they use."""
    code = "".join(path.read_text("utf-8") for path in sorted(_files_of(module)))
    used = (runtime for name, runtime in RUNTIMES.items() if f"{name.upper()}.install()" in code)
    pins = "".join(runtime.folder.name for runtime in used)
    return hashlib.sha256((code + pins).encode()).hexdigest()[:12]


def _files_of(module):
    """Its own file, and those of the modules here that it imports."""
    path = ROOT / f"forge/{module}.py"
    imported = re.findall(r"^\s*from forge(?:\.| import )(\w+)", path.read_text(), re.MULTILINE)
    return {path}.union(*map(_files_of, imported))
