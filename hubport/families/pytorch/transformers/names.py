"""Which stored tensor is which of a class's, whatever modules were wrapped around the model."""

import re
from collections import Counter
from collections.abc import Collection, Iterator

from hubport.sdk.pytorch import modern_name
from hubport.sdk.transformers.classes import Skeleton

# torch.compile, activation checkpointing and FSDP wrap inner modules too.
_WRAPPERS = re.compile(r"\b_(orig_mod|checkpoint_wrapped_module|fsdp_wrapped_module)\.")


def unwrapped(name: str) -> str:
    return _WRAPPERS.sub("", name)


def stored_names(names: Collection[str], skeleton: Skeleton, scope: str = "") -> dict[str, str]:
    """The stored name of each tensor of the class, among those that start with `scope`."""
    stored: dict[str, str] = {}
    for name in names:
        plain = unwrapped(name)
        if plain.startswith(scope) and (key := _key_of(plain.removeprefix(scope), skeleton)):
            stored.setdefault(key, name)
    for copy, original in skeleton.tied.items():
        if copy in stored:
            stored.setdefault(original, stored[copy])
    return stored


def unexpected_keys(names: Collection[str], skeleton: Skeleton, scope: str = "") -> set[str]:
    return set(names) - set(stored_names(names, skeleton, scope).values())


def misfits(names: Collection[str], skeleton: Skeleton, scope: str = "") -> int:
    """How many tensors the class misses or has no place for."""
    stored = stored_names(names, skeleton, scope)
    missing = skeleton.shapes.keys() - stored.keys() - skeleton.tied.keys()
    return len(missing) + len(set(names) - set(stored.values()))


def best_scope(names: Collection[str], skeleton: Skeleton) -> str:
    """The shortest of the prefixes under which most tensors have a place in the class."""
    placed = Counter(
        scope
        for name in map(unwrapped, names)
        for scope in _scopes(name)
        if _key_of(name.removeprefix(scope), skeleton)
    )
    return min(placed, key=lambda scope: (-placed[scope], len(scope)), default="")


def is_in_a_module(name: str, skeleton: Skeleton, scope: str) -> bool:
    """Whether a tensor lies within one of the class's modules, as a further layer would."""
    base = f"{skeleton.prefix}."
    modules = {key.removeprefix(base).partition(".")[0] for key in skeleton.shapes}
    local = (plain := unwrapped(name)).removeprefix(scope)
    return plain.startswith(scope) and local.removeprefix(base).partition(".")[0] in modules


def _key_of(name: str, skeleton: Skeleton) -> str | None:
    """With or without the base model's scope, and as it is saved or as it is in memory."""
    modern, base = modern_name(name), f"{skeleton.prefix}."
    for spelling in (modern, base + modern, modern.removeprefix(base)):
        for key in (spelling, skeleton.saved_names.get(spelling)):
            if key in skeleton.shapes or key in skeleton.computed:
                return key
    return None


def _scopes(name: str) -> Iterator[str]:
    yield ""
    yield from (name[: dot.end()] for dot in re.finditer(r"\.", name))
