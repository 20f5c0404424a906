"""A package's names, imported on first use."""

from collections.abc import Callable, Collection, Sequence
from importlib import import_module


def importing_from(
    package: str, modules: Sequence[str], names: Collection[str]
) -> Callable[[str], object]:
    """A `__getattr__` for `package`, which tries its `modules` in order."""

    def find(name: str) -> object:
        if name in names:
            for module in modules:
                if found := getattr(import_module(f"{package}.{module}"), name, None):
                    return found
        raise AttributeError(f"module {package!r} has no attribute {name!r}")

    return find
