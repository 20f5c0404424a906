"""The models of an object checkpoint that holds several, such as ELECTRA's two towers."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from hubport.errors import SourceError
from hubport.formats.tf_objects import ObjectGraph

CLASS_SCOPE = re.compile(r"tf_?[a-z]\w*")
"""The name that Keras gives an instance of one of transformers' classes."""

_HALVES = ("encoder", "decoder", "text_model", "vision_model")
_NUMBERED = re.compile(r"(layer(_with_weights)?-)?\d+")


@dataclass(frozen=True)
class Part:
    name: str
    path: tuple[str, ...]
    """The attributes that lead from the checkpoint's root to the model."""
    keys: frozenset[str]
    """Its variables, with those that it shares."""


def find_parts(graph: ObjectGraph) -> list[Part]:
    """Models are told by their layers, whose variables have the same names in each."""
    alike = defaultdict(set)
    for variable in graph.variables:
        name = _within_model(variable.name)
        if variable.owner == "model" and re.search(r"\d/.*/", name):
            alike[name].add(variable.key)
    if not (twins := [keys for keys in alike.values() if len(keys) > 1]):
        return []
    found = list(_outermost(graph, twins))
    whole = {keys: path for path, keys in reversed(found) if not any(keys < k for _, k in found)}
    paths = sorted(whole.values())
    is_clear = len({path[-1] for path in paths}) == len(paths)
    names = {p: p[-1] if is_clear and not p[-1].isdigit() else "/".join(p) for p in paths}
    parts = [Part(names[path], path, keys) for keys, path in whole.items()]
    return sorted(parts, key=lambda part: part.name) if len(parts) > 1 else []


def choose_part(parts: Sequence[Part], name: str | None) -> Part:
    if chosen := next((part for part in parts if part.name == name), None):
        return chosen
    raise SourceError(
        f"the checkpoint has no part named {name!r}"
        if name
        else f"the checkpoint holds {len(parts)} models",
        hint=f"choose with --part: {', '.join(part.name for part in parts)}",
    )


def _within_model(name: str) -> str:
    """Without the scopes that only name the Python objects around the layers."""
    *scopes, _ = levels = name.split("/")
    classes = [at for at, scope in enumerate(scopes) if CLASS_SCOPE.fullmatch(scope)]
    return "/".join(levels[classes[-1] + 1 if classes else levels[0] not in _HALVES :])


def _outermost(
    graph: ObjectGraph, twins: Sequence[set[str]]
) -> Iterator[tuple[tuple[str, ...], frozenset[str]]]:
    """The objects nearest to the root that hold several `twins`, and no two that are alike."""
    pending: list[tuple[tuple[str, ...], int]] = [((), 0)]
    seen = {0}
    for path, number in pending:
        keys = graph.keys_below(number)
        counts = [len(keys & group) for group in twins]
        if max(counts) == 1 and sum(counts) > 1:
            yield path, keys
        elif max(counts) > 1:
            # Keras lists each layer by its number too, and the attribute is the better name.
            edges = sorted(graph.children(number), key=lambda e: bool(_NUMBERED.fullmatch(e[0])))
            for attribute, child in edges:
                if child not in seen:
                    seen.add(child)
                    pending.append(((*path, attribute), child))
