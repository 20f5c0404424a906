"""A package's names, imported on first use."""

from collections.abc import Callable, Collection, Sequence
from importlib import import_module
from importlib.util import find_spec


def importing_from(
    package: str, modules: Sequence[str], names: Collection[str]
) -> Callable[[str], object]:
    """A `__getattr__` for `package`. It gives its modules, and finds `names` in `modules`."""

    def find(name: str) -> object:
        if name in names:
            for module in (import_module(f"{package}.{each}") for each in modules):
                # Not hasattr(), which would hide an AttributeError from a lazy package's imports.
                if name in vars(module) or name in vars(module).get("__all__", ()):
                    return getattr(module, name)
        if name.isidentifier() and not name.startswith("_") and find_spec(f"{package}.{name}"):
            return import_module(f"{package}.{name}")
        raise AttributeError(f"module {package!r} has no attribute {name!r}")

    return find
