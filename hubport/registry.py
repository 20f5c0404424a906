"""Finds the family of a checkpoint. Only the families of its framework are imported."""

from collections.abc import Iterator, Mapping, Sequence
from importlib import import_module
from pathlib import Path
from pkgutil import iter_modules
from typing import Any

from hubport.conversion.companions import Companions, Fetch
from hubport.conversion.draft import Conversion, Draft
from hubport.errors import SourceError, UsageError
from hubport.family import Family
from hubport.matching import Search
from hubport.plugins import Plugin, load_plugins
from hubport.recipe import Recipe, flag_name
from hubport.sources.checkpoint import OPTIONAL_FLAGS, Checkpoint
from hubport.sources.finding import find_checkpoint
from hubport.sources.reading import read_checkpoint

_BUILT_IN = "hubport.families"


def plan_conversion(
    source: Path,
    recipe: Recipe,
    tokenizers: Sequence[Path] = (),
    fetch: Fetch | None = None,
    base: Path | None = None,
) -> Conversion:
    """Work out the whole conversion from names and shapes, reading no tensor."""
    search = open_search(source, recipe, tokenizers, fetch, base)
    if recipe.as_family:
        return search.plan_as(recipe.as_family)
    try:
        return search.plan(choose_family(search.checkpoint, search.families))
    except SourceError as refusal:
        raise search.with_nearest_family(refusal) from refusal.__cause__


def open_search(
    source: Path,
    recipe: Recipe,
    tokenizers: Sequence[Path] = (),
    fetch: Fetch | None = None,
    base: Path | None = None,
) -> Search:
    """Read the checkpoint, and find the families that can be offered it."""
    plugins = load_plugins(recipe.plugin, source)
    path = find_checkpoint(source, newest=recipe.average)
    given = [*tokenizers, base] if base else tokenizers

    def read(names: Mapping[str, str]) -> tuple[Checkpoint, Draft]:
        draft = Draft(recipe, Companions(path, source, given, fetch, base))
        draft.edits = draft.edits.with_found(names)
        return read_checkpoint(path, draft), draft

    checkpoint, draft = read({})
    for field in OPTIONAL_FLAGS:
        if getattr(recipe, field) and field not in checkpoint.honours:
            raise UsageError(f"--{flag_name(field)} does not apply to {path.name}; leave it out")
    families = families_of(checkpoint.framework, plugins)
    return Search(checkpoint, draft, [f for f in families if isinstance(checkpoint, f.reads)], read)


def all_families(plugins: Sequence[Plugin] = ()) -> list[Family[Any]]:
    return [each for name in _modules_in(_BUILT_IN) for each in families_of(name, plugins)]


def families_of(framework: str, plugins: Sequence[Plugin] = ()) -> list[Family[Any]]:
    package = f"{_BUILT_IN}.{framework}"
    families = {name: import_module(f"{package}.{name}").FAMILY for name in _modules_in(package)}
    for plugin in (each for each in plugins if each.family.framework == framework):
        if plugin.family.name in families:
            raise UsageError(
                f"the plug-in {plugin.name} brings a second {framework} family "
                f"called {plugin.family.name}",
                hint="give it another name, and list in its `refines` the families that it beats",
            )
        families[plugin.family.name] = plugin.family
    return list(families.values())


def choose_family(checkpoint: Checkpoint, families: Sequence[Family[Any]]) -> Family[Any]:
    """The one that matches and that no other match refines. The order of `families` has no say."""
    offered = [each for each in families if isinstance(checkpoint, each.reads)]
    matches = [each for each in offered if each.matches(checkpoint)]
    matches = [each for each in matches if not each.is_fallback] or matches
    refined = {name for each in matches for name in each.refines}
    winners = [each for each in matches if each.name not in refined]
    if not matches:
        raise checkpoint.unknown([each.name for each in offered])
    if len(winners) != 1:
        raise SourceError(
            "the checkpoint has the tensors of several families: "
            + " and ".join(each.name for each in winners or matches),
            hint="save the model that you mean alone; a plug-in's family can win by its `refines`",
        )
    return winners[0]


def _modules_in(package: str) -> Iterator[str]:
    return (module.name for module in iter_modules(import_module(package).__path__))
