"""For a family that has no layout: pairs what its plan misses with what it has no place for."""

import re
from collections import Counter
from collections.abc import Mapping

from hubport.errors import SourceError
from hubport.mapping.plan import Plan
from hubport.mapping.rules import Move
from hubport.search.layout import Doubt, Match, scope_of


def match_by_plan(plan: Plan, sizes: Mapping[str, object]) -> Match:
    """A pair is settled if no other tensor of that layer, shape and last name could be meant."""
    fitting = {
        rule.sources[0]: [name for name in plan.unknown if _fits(rule, name, plan, sizes)]
        for rule in plan.missing
        if len(rule.sources) == 1
    }
    names: dict[str, str] = {}
    while True:
        uses = Counter(name for options in fitting.values() for name in options)
        sure = {o[0]: usual for usual, o in fitting.items() if len(o) == 1 and uses[o[0]] == 1}
        if not sure:
            break
        names |= sure
        # A bias is beside its weight.
        scopes = {scope_of(usual): scope_of(name) for name, usual in names.items()}
        fitting = {
            usual: [
                name
                for name in options
                if scopes.get(scope_of(usual)) == scope_of(name)
                or not (scope_of(usual) in scopes or scope_of(name) in scopes.values())
            ]
            for usual, options in fitting.items()
            if usual not in names.values()
        }
    doubts = []
    for rivals in dict.fromkeys(tuple(options) for options in fitting.values() if options):
        places = [usual for usual, options in fitting.items() if tuple(options) == rivals]
        guesses = dict(zip(rivals, places, strict=False))
        doubts.append(Doubt(rivals, guesses, f"which is {' or '.join(places)}"))
    return Match(names, doubts=doubts)


def _fits(rule: Move, name: str, plan: Plan, sizes: Mapping[str, object]) -> bool:
    if rule.shape is None or _marks(name) != _marks(rule.sources[0]):
        return False
    needed = tuple(sizes[axis] if isinstance(axis, str) else axis for axis in rule.shape)
    try:
        return rule.operation(plan.sources[name]).shape == needed
    except SourceError:
        return False


def _marks(name: str) -> tuple[list[str], str]:
    """Its layer's number, and its last part."""
    return re.findall(r"\d+(?=[./])", name)[:1], name.removeprefix(scope_of(name))
