"""`--as`: finds a family's usual names for a checkpoint's tensors, and has the family plan it."""

import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from hubport.conversion.draft import Conversion, Draft
from hubport.errors import SourceError, UsageError
from hubport.family import Family
from hubport.reference.workers.wire import RENAMES
from hubport.search.by_name import match_by_name
from hubport.search.by_plan import match_by_plan
from hubport.search.by_use import match_by_use
from hubport.search.layout import LAYER, Doubt, Layout, Match, Shapes, UndecidedError, scope_of
from hubport.search.trace import steps_of
from hubport.sources.checkpoint import Checkpoint

MISSING = "missing from the checkpoint"
DOUBTS_SHOWN = 3
LEAST_EXPLAINED = 0.75
"""A family is near if this share of a checkpoint's matrices could have a place in it."""

Read = Callable[[Mapping[str, str]], tuple[Checkpoint, Draft]]
"""Reads the checkpoint afresh, and gives its tensors these names."""


@dataclass(frozen=True)
class Search:
    """A checkpoint as it was read with the user's edits, and the families of its kind."""

    checkpoint: Checkpoint
    draft: Draft
    families: Sequence[Family[Any]]
    read: Read

    def plan(self, family: Family[Any]) -> Conversion:
        return _plan(family, self.checkpoint, self.draft)

    def plan_as(self, name: str) -> Conversion:
        family = self.family_called(name)
        if (match := self.match(family)).doubts:
            raise self._undecided(family, match)
        return self.plan_matched(family, match)

    def plan_matched(self, family: Family[Any], match: Match) -> Conversion:
        checkpoint, draft = self.read(match.names)
        given = self.draft.edited.renamed if self.draft.edited else {}
        if found := [(old, new) for old, new in match.names.items() if given.get(old, old) != new]:
            how = f"--as {family.name} matched {len(found)} tensors by {match.evidence}"
            draft.notes.append(f"{how}, such as {' as '.join(min(found))}.")
        conversion = _plan(family, checkpoint, draft)
        if found and checkpoint.how_to_watch(draft):  # so the reference must go by the new names
            draft.hints[RENAMES] = replace(draft.hints[RENAMES], is_needed=True)
        return conversion

    def family_called(self, name: str) -> Family[Any]:
        known = {family.name: family for family in self.families}
        if name not in known:
            raise UsageError(
                f"--as {name}: no such family takes a checkpoint like {self.checkpoint.path.name}",
                hint=f"FAMILY is one of {', '.join(known)}",
            )
        return known[name]

    def match(self, family: Family[Any]) -> Match:
        """Its tensors go by their names in the file. A usual name that the user gave stays."""
        stored, match = self._keys(), self._find(family)
        usual = {*match.names.values(), *(n for d in match.doubts for n in d.guesses.values())}
        edited = self.draft.edited.renamed if self.draft.edited else {}
        given = {name: name for name in usual if stored.get(name) in edited}

        def in_file(names: Mapping[str, str]) -> dict[str, str]:
            return {stored[old]: new for old, new in names.items()}

        # Where the original's steps leave a choice, a usual name makes it.
        candidates = [
            each
            for each in match.candidates
            if all(old == new or old not in usual for old, new in each.items())
        ]
        if len(candidates) == 1:
            match = replace(match, names={**match.names, **candidates.pop()}, doubts=())
        names = {**match.names, **given}
        is_as_usual = not match.doubts and all(old == new for old, new in names.items())
        return replace(
            match,
            names={} if is_as_usual else in_file(names),
            doubts=[
                Doubt([stored[n] for n in doubt.tensors], in_file(doubt.guesses), doubt.question)
                for doubt in match.doubts
            ],
            candidates=list(map(in_file, candidates)),
        )

    def with_nearest_family(self, refusal: SourceError) -> SourceError:
        """Add the `--as` to try, if the checkpoint was refused for the names of its tensors."""
        attempt, recipe = self.draft.attempt, self.draft.recipe
        is_unknown = not any(family.matches(self.checkpoint) for family in self.families)
        is_misnamed = attempt.missing and attempt.unknown if attempt else MISSING in refusal.message
        if not (is_unknown or is_misnamed):
            return refusal
        shapes = _shapes(self.checkpoint)
        runs_code = recipe.user_dir or recipe.reference_python  # too slow for a hint
        steps = steps_of([] if runs_code else self.checkpoint.operations(self.draft), shapes)
        matches = {
            family.name: match_by_use(steps, shapes, layout)
            or _with_spares(match_by_name(shapes, layout), shapes, layout)
            for family in sorted(self.families, key=lambda family: bool(family.refines))
            if (layout := family.layout)
        }
        name = max(matches, key=lambda name: _nearness(matches[name]), default="")
        if not name or not _explains(matches[name], shapes, attempt.unknown if attempt else ()):
            return refusal
        ways = [f"the nearest family is {name}: try --as {name}", refusal.hint]
        if matches[name].doubts and not runs_code:
            ways.insert(1, self.checkpoint.how_to_watch(self.draft))
        return SourceError(refusal.message, hint="; ".join(filter(None, ways)))

    def _find(self, family: Family[Any]) -> Match:
        """By the best evidence that there is: use, then the usual names, then likeness."""
        layout, shapes = family.layout, _shapes(self.checkpoint)
        steps = steps_of(self.checkpoint.operations(self.draft) if layout else [], shapes)
        if match := match_by_use(steps, shapes, layout):
            return _with_spares(match, shapes, layout)
        checkpoint, draft = self.read({})
        with suppress(SourceError):
            _plan(family, checkpoint, draft)
        if draft.attempt and not draft.attempt.missing:
            return Match()
        if layout:
            return _with_spares(match_by_name(shapes, layout), shapes, layout)
        return match_by_plan(draft.attempt, draft.settings) if draft.attempt else Match()

    def _keys(self) -> dict[str, str]:
        """Each tensor's name in the file, unless an operation of the user's has made it."""
        steps = self.draft.edited.steps if self.draft.edited else ()
        used = {source for step in steps for source in step.sources}
        stored = self.checkpoint.names_in_file(self.draft)
        return {name: name if old in used else old for name, old in stored.items()}

    def _undecided(self, family: Family[Any], match: Match) -> SourceError:
        lines = [f"--as {family.name} cannot tell some tensors apart by {match.evidence}:"]
        lines += map(str, match.doubts[:DOUBTS_SHOWN])
        if (more := len(match.doubts) - DOUBTS_SHOWN) > 0:
            lines.append(f"and {more} more")
        message = "\n  - ".join(lines)
        by_hand = (
            f"`hubport map SOURCE --as {family.name} --output FILE` writes a draft "
            "for you to settle and pass to --mapping"
        )
        if match.candidates:
            return UndecidedError(message, match.candidates, by_hand)
        ways = filter(None, [self.checkpoint.how_to_watch(self.draft), by_hand])
        return SourceError(message, hint="; or ".join(ways))


def _plan(family: Family[Any], checkpoint: Checkpoint, draft: Draft) -> Conversion:
    draft.settings.switches = family.switches
    return family.plan(checkpoint, draft)


def _nearness(match: Match) -> tuple[bool, int, int]:
    kept = sum(old.endswith(new.partition("/")[2] or new) for old, new in match.names.items())
    return match.is_observed, len(match.placed), kept


def _explains(match: Match, shapes: Shapes, unknown: Sequence[str]) -> bool:
    """Whether it has a place for most of the matrices, and for some of the `unknown` tensors."""
    matrices = {name for name, shape in shapes.items() if len(shape) > 1}
    # Any matrix could be a table. Only a layer with biases speaks for a transformer.
    has_layer = len(match.placed - matrices) >= len(LAYER)
    is_near = has_layer and len(match.placed & matrices) > LEAST_EXPLAINED * len(matrices)
    return (match.is_observed or is_near) and not (unknown and match.placed.isdisjoint(unknown))


def _shapes(checkpoint: Checkpoint) -> Shapes:
    return {name: checkpoint.tensors[name].shape for name in checkpoint.weights}


def _with_spares(match: Match, shapes: Shapes, layout: Layout) -> Match:
    """Tensors that no forward pass reads are known by the last part of their names."""
    spares = {name.removeprefix(scope_of(name)): name for name in layout.get("spare", ())}
    names = dict(match.names)
    layers = {
        scope: number[0]
        for old, new in match.names.items()
        if (number := re.search(r"\d+", new))
        for scope in (old[: end.end()] for end in re.finditer(r"[./]", old))
    }
    for name in (name for name in shapes if name not in names):
        if usual := spares.get(name.removeprefix(scope_of(name))):
            names[name] = usual.format(n=layers.get(scope_of(name), 0))
    return replace(match, names=names)
