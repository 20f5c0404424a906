"""The steps in order: pull, read, plan, write, verify, card, push."""

import hubport


def __getattr__(name: str) -> object:
    """`convert` and the other public names are found here too, and imported on first use."""
    if name not in hubport.__all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(hubport, name)
