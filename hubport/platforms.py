"""The systems that hubport runs on."""

import sys

from hubport.errors import UsageError


def refuse_windows() -> None:
    """Call it before importing a library, so that the user does not meet an obscure error first."""
    if sys.platform == "win32":
        raise UsageError("hubport does not run on Windows; run it in WSL (`wsl --install`)")
