"""The flags that get a checkpoint past tensors which are unknown or missing, ready to be pasted."""

import re
import shlex
from collections.abc import Collection, Iterator, Sequence
from difflib import SequenceMatcher
from glob import escape

from hubport.mapping.names import Pattern, covers, scopes_of, with_any_layer

FLAGS_SHOWN = 4
_LIKENESS = 0.8
_MOST_COMPARED = 32


def remedy(unknown: Sequence[str], missing: Sequence[str], used: Collection[str]) -> str:
    """For the `unknown` tensors of a checkpoint, of which the plan needs those that are `used`."""
    drops = _flags("--drop", _globs(unknown, used))
    ways = [f"if the model does not need them, pass {drops}"]
    if renames := _flags("--rename", _renames(unknown, missing, used)):
        ways.insert(0, f"if they are the missing ones, pass {renames}")
    return "; ".join(ways)


def respelling(missing: str, nearest: str) -> str | None:
    """Where nothing says which tensors are unknown, only a slip in one level of a name counts."""
    ours, theirs = (re.split(r"[./]", name) for name in (nearest, missing))
    slips = [pair for pair in zip(ours, theirs, strict=False) if pair[0] != pair[1]]
    if len(ours) != len(theirs) or len(slips) != 1:
        return None
    if SequenceMatcher(None, *slips[0]).ratio() < _LIKENESS:
        return None
    flag = _flags("--rename", _renames([nearest], [missing], ()))
    return f"if that is the missing one, pass {flag}" if flag else None


def _flags(flag: str, values: Iterator[str]) -> str:
    return " ".join(f"{flag} {shlex.quote(v)}" for v in list(dict.fromkeys(values))[:FLAGS_SHOWN])


def _globs(unknown: Sequence[str], used: Collection[str]) -> Iterator[str]:
    """The widest scopes that hold nothing else, in all layers at once where that is so."""
    taken = {scope for name in used for scope in scopes_of(name)}
    scopes = dict.fromkeys(next((s for s in scopes_of(n) if s not in taken), n) for n in unknown)
    alike: dict[str, list[str]] = {}
    for scope in map(escape, scopes):
        alike.setdefault(with_any_layer(scope), []).append(scope)
    for glob, group in alike.items():
        is_exact = len(group) > 1 and not any(covers(glob, name) for name in used)
        yield from [glob] if is_exact else group


def _renames(
    unknown: Sequence[str], missing: Sequence[str], used: Collection[str]
) -> Iterator[str]:
    """Pairs the most alike names first, in the first layers. The others follow by a wildcard."""
    olds, news = (_one_for_all_layers(names) for names in (unknown, missing))
    pairs = ((old, new) for old in olds for new in news if _layers(old) == _layers(new))
    ranked = sorted(((SequenceMatcher(None, *pair).ratio(), pair) for pair in pairs), reverse=True)
    paired: set[str] = set()
    for likeness, (old, new) in ranked:
        if likeness >= _LIKENESS and paired.isdisjoint((old, new)):
            paired |= {old, new}
            yield next(
                f"{wide}={wider}"
                for wide, wider in _spellings(old, new)
                if not any(map(Pattern(wide).match, used)) or wide == old
            )


def _spellings(old: str, new: str) -> Iterator[tuple[str, str]]:
    """The ways to write one rename, from the one that reaches most tensors."""
    for scope in scopes_of(old):
        rest = old.removeprefix(scope)
        if new.endswith(rest):
            pair = scope, new.removesuffix(rest)
            wide, wider = (with_any_layer(f"{name}/")[:-1] for name in pair)
            if wide.count("*") == wider.count("*"):
                yield wide, wider
            yield pair


def _one_for_all_layers(names: Sequence[str]) -> list[str]:
    first = {with_any_layer(name): name for name in sorted(names, reverse=True)}
    return sorted(first.values())[:_MOST_COMPARED]


def _layers(name: str) -> list[str]:
    return re.findall(r"(?<=[._/])\d+(?=[./])", name)
