"""Families from outside hubport: installed ones, and files that `--plugin` names."""

import hashlib
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from importlib import import_module
from importlib.metadata import entry_points
from importlib.util import module_from_spec, spec_from_file_location
from os.path import commonpath
from pathlib import Path
from traceback import extract_tb
from types import ModuleType
from typing import Any

from hubport.conversion.draft import Conversion, Draft, PluginRecord
from hubport.errors import HubportError, UsageError
from hubport.family import Family
from hubport.hashing import sha256_of

ENTRY_POINT = "hubport.families"


@dataclass(frozen=True)
class Plugin:
    name: str
    """The file's name, or the distribution's with its version."""
    module: ModuleType

    @property
    def family(self) -> Family[Any]:
        """Its own, but that an exception names the plug-in and a conversion records it."""
        own: Family[Any] = self.module.FAMILY
        matches = _blaming(self.name, "to match the checkpoint")(own.matches)
        plan = _blaming(self.name, "to plan the conversion")(self._plan)
        return replace(own, matches=matches, plan=plan)

    def _plan(self, checkpoint: Any, draft: Draft) -> Conversion:
        conversion: Conversion = self.module.FAMILY.plan(checkpoint, draft)
        modules = (sys.modules[name] for name in _modules_of(self.module.__name__))
        paths = {Path(file) for each in modules if (file := getattr(each, "__file__", None))}
        root = commonpath([path.parent for path in paths])
        paths.update(conversion.reference.foreign_files() if conversion.reference else ())
        # No name may show where the plug-in lies on this machine.
        names = {p: p.relative_to(root) if p.is_relative_to(root) else Path(p.name) for p in paths}
        files = {names[path].as_posix(): sha256_of(path) for path in sorted(paths)}
        return replace(conversion, plugin=PluginRecord(self.name, self.module.FAMILY.name, files))


def load_plugins(files: Sequence[Path] = (), source: Path | None = None) -> list[Plugin]:
    """Run each plug-in's module. Nothing counts as installed because it lies in `source`."""
    # The working directory is often on the import path, and it may be a stranger's checkpoint.
    untrusted = {path.resolve() for path in (Path.cwd(), source) if path}
    installed = [
        _load(f"{dist.name} {dist.version}", partial(import_module, each.module))
        for each in entry_points(group=ENTRY_POINT)
        if (dist := each.dist) and Path(str(dist.locate_file(""))).resolve() not in untrusted
    ]
    paths = dict.fromkeys(path.resolve() for path in files)
    return installed + [_load(path.name, partial(_import_file, path)) for path in paths]


def require_plugin(recorded: PluginRecord, files: Sequence[Path], source: Path) -> None:
    if all(each.family.name != recorded.family for each in load_plugins(files, source)):
        raise UsageError(
            f"this model was converted by the plug-in {recorded.name}, which is not loaded",
            hint="install it, or name its file with --plugin; without --from, none is needed",
        )


def files_of_plugin(path: Path) -> list[Path]:
    """The file, then the code and pins beside it that it may use. Nothing is run to find them."""
    packages = {file.parent for file in path.parent.glob("*/__*__.py")}
    below = (file for package in packages for file in package.rglob("*.py"))
    return [path, *sorted({*path.parent.glob("*.py"), *path.parent.glob("*.txt"), *below})]


@contextmanager
def _blaming(name: str, attempt: str) -> Iterator[None]:
    try:
        yield
    except HubportError:
        raise
    except Exception as error:  # it is the user's code, and may fail in any way
        frames, ours = extract_tb(error.__traceback__), Path(__file__).parent
        frame = ([f for f in frames if not Path(f.filename).is_relative_to(ours)] or frames)[-1]
        raise UsageError(
            f"the plug-in {name} failed {attempt}: {type(error).__name__}: {error} "
            f"({Path(frame.filename).name}, line {frame.lineno})",
            hint="mend it, or do without it: uninstall it, or leave --plugin out",
        ) from error


def _load(name: str, run: Callable[[], ModuleType]) -> Plugin:
    with _blaming(name, "to load"):
        module = run()
    if not isinstance(getattr(module, "FAMILY", None), Family):
        raise UsageError(
            f"the plug-in {name} defines no family",
            hint="its module needs `FAMILY = Family(...)`, with `Family` from hubport.sdk",
        )
    return Plugin(name, module)


def _import_file(path: Path) -> ModuleType:
    """As a package whose modules are the files beside it, so that its reference is one of them."""
    name = f"hubport_plugin_{hashlib.sha256(bytes(path)).hexdigest()[:8]}"
    spec = spec_from_file_location(name, path, submodule_search_locations=[str(path.parent)])
    if not (spec and spec.loader and path.is_file()):
        raise UsageError(f"--plugin {path}: there is no such Python file")
    for earlier in _modules_of(name):  # the files may have changed since an earlier conversion
        del sys.modules[earlier]
    module = sys.modules[name] = module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _modules_of(module: str) -> list[str]:
    """The imported modules of the same top-level package."""
    return [name for name in list(sys.modules) if name.split(".")[0] == module.split(".")[0]]
