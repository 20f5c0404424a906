"""Families from outside hubport: installed ones, and files that `--plugin` names."""

import hashlib
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from importlib.metadata import entry_points
from importlib.util import module_from_spec, spec_from_file_location
from os.path import commonpath
from pathlib import Path
from types import ModuleType
from typing import Any

from hubport.conversion.draft import PluginRecord
from hubport.errors import UsageError
from hubport.family import Family
from hubport.hashing import sha256_of
from hubport.reference.process import Reference

ENTRY_POINT = "hubport.families"


@dataclass(frozen=True)
class Plugin:
    name: str
    """The file's name, or the distribution's with its version."""
    module: ModuleType
    family: Family[Any]

    def record(self, reference: Reference | None) -> PluginRecord:
        """Its name, and a hash of each file of its own that had a part in the conversion."""
        package = self.module.__name__.partition(".")[0]
        modules = [each for name, each in sys.modules.items() if name.partition(".")[0] == package]
        paths = {Path(file) for each in modules if (file := getattr(each, "__file__", None))}
        paths.update(reference.foreign_files() if reference else ())
        root = Path(commonpath([path.parent for path in paths]))
        files = {path.relative_to(root).as_posix(): sha256_of(path) for path in sorted(paths)}
        return PluginRecord(name=self.name, family=self.family.name, files=files)


def load_plugins(files: Sequence[Path] = (), source: Path | None = None) -> list[Plugin]:
    """Run each plug-in's module. Nothing counts as installed because it lies in `source`."""
    # `python -m` puts the working directory on the path, and that may be a stranger's checkpoint.
    strangers = {path.resolve() for path in (Path.cwd(), source) if path}
    installed = [
        _load(f"{dist.name} {dist.version}", partial(import_module, each.module), "uninstall it")
        for each in entry_points(group=ENTRY_POINT)
        if (dist := each.dist) and Path(str(dist.locate_file(""))).resolve() not in strangers
    ]
    return installed + [
        _load(path.name, partial(_import_file, path), "leave --plugin out")
        for path in dict.fromkeys(path.resolve() for path in files)
    ]


def _load(name: str, run: Callable[[], ModuleType], way_out: str) -> Plugin:
    try:
        module = run()
    except Exception as error:  # it is the user's code, and may fail in any way
        raise UsageError(
            f"the plug-in {name} cannot be loaded: {type(error).__name__}: {error}",
            hint=f"mend it, or {way_out}",
        ) from error
    if not isinstance(family := getattr(module, "FAMILY", None), Family):
        raise UsageError(
            f"the plug-in {name} defines no family",
            hint="its module needs `FAMILY = Family(...)`, with `Family` from hubport.sdk",
        )
    return Plugin(name, module, family)


def _import_file(path: Path) -> ModuleType:
    """As a package whose modules are the files beside it, so that its reference is one of them."""
    name = f"hubport_plugin_{hashlib.sha256(bytes(path)).hexdigest()[:8]}"
    spec = spec_from_file_location(name, path, submodule_search_locations=[str(path.parent)])
    if not (spec and spec.loader):
        raise ImportError("--plugin takes a file whose name ends in .py")
    module = sys.modules[name] = module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
