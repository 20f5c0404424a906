"""Applies rules to names and shapes: each source must be used or dropped, and each target made."""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from difflib import get_close_matches

from hubport.errors import Refusals, SourceError
from hubport.formats.tensor import Tensor
from hubport.mapping.names import with_any_layer
from hubport.mapping.remedies import remedy
from hubport.mapping.rules import Drop, Duplicate, Fill, Move, Rule, Rules, flatten

NAMES_SHOWN = 8
Groups = Mapping[str, Sequence[str]]
"""Tensor names under the reason that they share."""


@dataclass(frozen=True)
class Plan:
    sources: Mapping[str, Tensor]
    targets: Mapping[str, Tensor]
    dropped: Groups
    filled: Groups
    duplicates: Sequence[Duplicate]
    missing: Sequence[Move] = ()
    unknown: Sequence[str] = ()
    """The rules without a source, and the sources without a rule. Either is refused."""

    def check_duplicates(self) -> None:
        """Refuse a tensor that was dropped as a repeat and is none. This reads values."""
        for rule in self.duplicates:
            if not same_values(self.sources[rule.source], self.sources[rule.original]):
                raise SourceError(
                    f"{rule.source} should be tied to {rule.original}, but their values differ"
                )


def make_plan(
    sources: Mapping[str, Tensor], rules: Rules, sizes: Mapping[str, object], refusals: Refusals
) -> Plan:
    """Apply `rules`, with `sizes` for the shapes that they name. Faults go to `refusals`."""
    every_rule = list(flatten(rules))
    moves = [rule for rule in every_rule if isinstance(rule, Move)]
    wanted = dict.fromkeys(name for rule in moves for name in rule.sources)

    targets = _moved(moves, sources, sizes, refusals)
    filled = defaultdict(list)
    for rule in every_rule:
        if isinstance(rule, Fill):
            targets[rule.target] = rule.tensor
            filled[rule.because].append(rule.target)

    duplicates = [r for r in every_rule if isinstance(r, Duplicate) and r.source in sources]
    repeats = {rule.source: f"duplicate of {rule.original}" for rule in duplicates}
    drops = [rule for rule in every_rule if isinstance(rule, Drop)]
    dropped, unknown = defaultdict(list), []
    for name in (name for name in sources if name not in wanted):
        reasons = (rule.because for rule in drops if rule.matches(name))
        if because := repeats.get(name) or next(reasons, None):
            dropped[because].append(name)
        else:
            unknown.append(name)

    missing = [name for name in wanted if name not in sources]
    if missing:
        refusals.add(f"missing from the checkpoint: {_listed(missing, unknown)}")
    if unknown:
        refusals.add(
            f"the target has no place for: {_listed(unknown, missing or wanted)}",
            hint=remedy(unknown, missing, wanted.keys() & sources.keys()),
        )
    unmet = [rule for rule in moves if not sources.keys() >= set(rule.sources)]
    return Plan(sources, targets, dict(dropped), dict(filled), duplicates, unmet, unknown)


def resolve_roles(rules: Rules, roles: Sequence[Move], refusals: Refusals) -> list[Rule]:
    """Replace the roles that `rules` have as targets by transformers' names, which `roles` give.

    Each of those must be filled exactly once, and nothing else may be.
    """
    tensors = {tensor.sources[0]: tensor for tensor in roles}
    resolved: list[Rule] = []
    uses = Counter[str]()
    for rule in flatten(rules):
        if isinstance(rule, Move | Fill):
            uses[rule.target] += 1
            if tensor := tensors.get(rule.target):
                rule = replace(rule, target=tensor.target)
                if isinstance(rule, Move) and rule.shape is None:
                    rule = replace(rule, shape=tensor.shape)
        resolved.append(rule)
    faults = {
        "nothing fills": [t.target for role, t in tensors.items() if uses[role] == 0],
        "more than one rule fills": [t.target for role, t in tensors.items() if uses[role] > 1],
        "there is no such tensor as": [role for role in uses if role not in tensors],
    }
    unfilled = [role for role in tensors if uses[role] == 0]
    hint = f"the unfilled roles are {_listed(unfilled, ())}" if unfilled else None
    for fault, names in faults.items():
        if names:
            cause = f"in the class that the config describes, {fault} {_listed(names, ())}"
            refusals.add(cause, hint=hint if names[0] in uses.keys() - tensors.keys() else None)
    return resolved


def same_values(one: Tensor, other: Tensor) -> bool:
    if one.location is not None and one.location == other.location:
        return True
    return (one.shape, one.dtype) == (other.shape, other.dtype) and all(
        ours.tobytes() == theirs.tobytes()
        for ours, theirs in zip(one.blocks(), other.blocks(), strict=True)
    )


def patterns_of(names: Collection[str]) -> list[str]:
    """Shorten a list of names by writing those that differ only in a layer number once."""
    alike = defaultdict(list)
    for name in names:
        alike[with_any_layer(name)].append(name)
    return [pattern if len(group) > 1 else group[0] for pattern, group in alike.items()]


def summarised(names: Collection[str]) -> str:
    """The first few patterns of these names, for a refusal."""
    return _first_few(patterns_of(names))


def _moved(
    moves: Sequence[Move],
    sources: Mapping[str, Tensor],
    sizes: Mapping[str, object],
    refusals: Refusals,
) -> dict[str, Tensor]:
    targets, misfits = {}, []
    for rule in moves:
        if not all(name in sources for name in rule.sources):
            continue
        try:
            tensor = targets[rule.target] = rule.operation(*(sources[n] for n in rule.sources))
        except SourceError as fault:
            misfits.append(f"{rule.sources[0]}: {fault}")
            continue
        if rule.shape is not None:
            needed = tuple(sizes[axis] if isinstance(axis, str) else axis for axis in rule.shape)
            if tensor.shape != needed:
                axes = " × ".join(map(str, rule.shape))
                misfits.append(f"{rule.sources[0]} gives {tensor.shape}, not {needed} ({axes})")
    if misfits:
        refusals.add(f"shapes do not fit: {_first_few(misfits)}")
    return targets


def _listed(names: Sequence[str], candidates: Collection[str]) -> str:
    def with_nearest(name: str) -> str:
        nearest = get_close_matches(name, candidates, n=1, cutoff=0.8)
        return f"{name} (nearest: {nearest[0]})" if nearest else name

    patterns = patterns_of(names)
    return _first_few([*map(with_nearest, patterns[:NAMES_SHOWN]), *patterns[NAMES_SHOWN:]])


def _first_few(items: Sequence[str]) -> str:
    more = f" and {len(items) - NAMES_SHOWN} more" if len(items) > NAMES_SHOWN else ""
    return ", ".join(items[:NAMES_SHOWN]) + more
