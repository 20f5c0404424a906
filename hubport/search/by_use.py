"""Gives each tensor its place by what the original does with it."""

import re
from collections.abc import Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, field
from itertools import product

from hubport.search.layout import LAYER, Doubt, Layout, Match, Shapes, scope_of
from hubport.search.trace import Step

MOST_HEADS = 100

_LETTERS = {"table": "T", "norm": "N", "linear": "L", "attention": "A"}
# A path from the tables to an output. Only the residual says whose the first norm is.
_POST_NORM = re.compile(r"T(?P<norm>N?)(?P<widening>L?)(?P<layers>(?:ALNLLN)+)")
_PRE_NORM = re.compile(r"T(?P<norm>N?)(?P<widening>L?)(?P<layers>(?:NALNLL)+)(?P<final>N?)")
_QUESTIONS = {
    ("query", "key"): "which is the query and which the key",
    ("words", "positions"): "which table is of words and which of positions",
}

Swap = tuple[str, str]


@dataclass
class _Encoder:
    ends: dict[str, Step]
    """By place, the steps before and after the layers."""
    layers: list[dict[str, Step]]
    heads: list[Sequence[Step]] = field(default_factory=list)
    swaps: set[Swap] = field(default_factory=set)
    """The places that may be the other way round."""


def match_by_use(steps: Sequence[Step], shapes: Shapes, layout: Layout) -> Match | None:
    """None unless the steps are those of a transformer for which `layout` has all the names."""
    encoders = _encoders(steps, shapes)
    # The first to name a tensor wins, and a generator borrows its tables.
    encoders.sort(key=lambda encoder: any(map(_predicts_tokens, encoder.heads)))
    if not 0 < len(encoders) <= 1 + ("generator.words" in layout):
        return None
    swaps = sorted({swap for encoder in encoders for swap in encoder.swaps})
    answers = []
    for choice in product((False, True), repeat=len(swaps)):
        chosen = [swap for swap, is_made in zip(swaps, choice, strict=True) if is_made]
        if (names := _names(encoders, shapes, layout, chosen)) is None:
            return None
        answers.append(names)
    first = answers[0]
    settled = {old: new for old, new in first.items() if all(a[old] == new for a in answers)}
    candidates = [{old: each[old] for old in first if old not in settled} for each in answers]
    if not swaps:
        return Match(settled, is_observed=True)
    weights = [name for name in candidates[0] if len(shapes[name]) > 1]
    doubt = Doubt(weights, candidates[0], ", and ".join(_QUESTIONS[swap] for swap in swaps))
    return Match(settled, is_observed=True, doubts=[doubt], candidates=candidates)


def _encoders(steps: Sequence[Step], shapes: Shapes) -> list[_Encoder]:
    """Each distinct stack of layers. Its replicas on other devices add nothing."""
    used = {id(each) for step in steps for each in (*step.reads, *step.parts)}
    found: dict[str, _Encoder] = {}
    outputs = [step for step in steps if step.kind in _LETTERS and id(step) not in used]
    for path in sorted(map(_path_to, outputs), key=len, reverse=True):
        if encoder := _parse(path, shapes):
            known = found.setdefault(encoder.layers[0]["value"].weight[0], encoder)
            known.heads += encoder.heads if known is not encoder else []
    return list(found.values())


def _path_to(step: Step) -> list[Step]:
    path = [step]
    while path[-1].reads:
        path.append(path[-1].reads[0])
    return path[::-1]


def _parse(path: Sequence[Step], shapes: Shapes) -> _Encoder | None:
    letters = "".join(_LETTERS.get(step.kind, "?") for step in path)
    if (first := letters.find("AL")) < 0:
        return None
    is_post_norm = list(path[first + 1].residual) == list(path[first].reads)
    match = (_POST_NORM if is_post_norm else _PRE_NORM).match(letters)
    if not match or "A" in letters[match.end() :]:
        return None
    encoder = _Encoder({}, [], [path[match.end() :]])
    _place_tables(encoder, path[1].reads, shapes)
    places = {"norm": "embedding_norm", "widening": "widening", "final": "final_norm"}
    for group, place in places.items():
        if match.groupdict().get(group):
            encoder.ends[place] = path[match.start(group)]
    for start in range(*match.span("layers"), 6):
        if is_post_norm:
            attention, output, norm, up, down, last_norm = path[start : start + 6]
        else:
            norm, attention, output, last_norm, up, down = path[start : start + 6]
        layer = (*attention.parts, output, norm, up, down, last_norm)
        encoder.layers.append(dict(zip(LAYER, layer, strict=True)))
        if not attention.is_ordered:
            encoder.swaps.add(("query", "key"))
    return encoder


def _place_tables(encoder: _Encoder, steps: Sequence[Step], shapes: Shapes) -> None:
    """Of the tables that the input indexes, that of token types is the shortest."""
    distinct = {step.weight[0]: step for step in steps}.values()
    tables = sorted(distinct, key=lambda step: -shapes[step.weight[0]][0])
    indexed = [step for step in tables if not step.is_positional]
    if positional := [step for step in tables if step.is_positional]:
        encoder.ends["positions"] = positional[0]
    elif len(indexed) == 3:  # the positions are an input too
        encoder.ends["positions"] = indexed.pop(1)
        encoder.swaps.add(("words", "positions"))
    encoder.ends.update(zip(("words", "types"), indexed, strict=False))


def _predicts_tokens(head: Sequence[Step]) -> bool:
    return [step.kind for step in head] == ["linear", "norm", "linear"]


def _names(
    encoders: Sequence[_Encoder], shapes: Shapes, layout: Layout, swaps: Sequence[Swap]
) -> dict[str, str] | None:
    swapped = dict(swaps) | {second: first for first, second in swaps}
    names: dict[str, str] = {}
    for encoder, prefix in zip(encoders, ("", "generator."), strict=False):
        own: dict[str, str] = {}
        for place, step, numbers in _numbered(encoder):
            if (usual := layout.get(prefix + swapped.get(place, place))) is None:
                return None
            for old, new in zip(_tensors(step, shapes), usual, strict=False):
                if own.setdefault(old, new.format(**numbers)) != new.format(**numbers):
                    return None  # the original shares weights that the family keeps apart
        if len(set(own.values())) < len(own):
            return None  # or the other way round
        names = own | names
        for place, tensors in _heads(encoder, shapes, layout):
            fresh = _head_names(tensors, layout.get(place, ()), set(names.values()))
            names = fresh | names
    return names


def _numbered(encoder: _Encoder) -> Iterator[tuple[str, Step, Mapping[str, int]]]:
    """A group is the layers that run before the first is repeated."""
    yield from ((place, step, {}) for place, step in encoder.ends.items())
    marks = [layer["value"].weight[0] for layer in encoder.layers]
    distinct = list(dict.fromkeys(marks))
    size = marks.index(marks[0], 1) if marks[0] in marks[1:] else 1
    for n, (mark, layer) in enumerate(zip(marks, encoder.layers, strict=True)):
        group, inner = divmod(distinct.index(mark), size)
        for place, step in layer.items():
            yield place, step, {"n": n, "group": group, "inner": inner}


def _heads(encoder: _Encoder, shapes: Shapes, layout: Layout) -> Iterator[tuple[str, list[str]]]:
    """A head that is none of these keeps its names, and the family says what becomes of it."""
    is_pretraining = any(map(_predicts_tokens, encoder.heads))
    for head in encoder.heads:
        tensors = [_tensors(step, shapes) for step in head]
        if _predicts_tokens(head):
            yield from zip(("lm.dense", "lm.norm"), tensors, strict=False)
            yield "lm.output", [head[-1].weight[-1]]  # a tied table keeps its first name
            yield "lm.bias", tensors[-1][1:]
        elif not head or any(step.kind != "linear" for step in head):
            continue
        elif "detector.logits" in layout and len(head) == 2 and 1 in shapes[tensors[1][0]]:
            yield from zip(("detector.dense", "detector.logits"), tensors, strict=True)
        elif "lm.output" in layout and "lm.dense" not in layout and len(head) == 1:
            yield "lm.output", [head[0].weight[-1]]
        else:
            if "pooler" in layout and len(set(shapes[tensors[0][0]])) == 1:
                yield "pooler", tensors.pop(0)
            if len(tensors) == 1 and len(tensors[0]) == 2:
                (weight, bias), is_pooled = tensors[0], len(head) == 2
                may_order_pairs = is_pretraining and is_pooled
                yield _last_layer(weight, bias, shapes, may_order_pairs=may_order_pairs), tensors[0]


def _last_layer(weight: str, bias: str, shapes: Shapes, *, may_order_pairs: bool) -> str:
    if shapes[weight][0] != shapes[bias][0]:
        return "logits"
    # run_classifier.py's layer computes as that for pairs does, and is taken at its word.
    is_for_pairs = may_order_pairs and shapes[bias] == (2,) and scope_of(weight)
    return "sentences" if is_for_pairs else "logits_by_row"


def _head_names(tensors: Sequence[str], usual: Sequence[str], taken: Set[str]) -> dict[str, str]:
    """A head that may have any name keeps its own, if the family can tell it by that."""
    pairs = dict(zip(tensors, usual, strict=False))
    if all(
        "{head}" in new
        and old.startswith(new.partition("{head}")[0])
        and old.endswith(new.removeprefix(scope_of(new)))
        for old, new in pairs.items()
    ):
        return {old: old for old in pairs}
    for number in range(1, MOST_HEADS):
        names = {old: new.format(head=f"head_{number}") for old, new in pairs.items()}
        if taken.isdisjoint(names.values()):
            return names
    return {}


def _tensors(step: Step, shapes: Shapes) -> list[str]:
    """The weight and the bias. Biases that are joined before use are found beside their weight."""
    weight = step.weight[0]
    if step.bias or step.kind == "table":
        return [weight, step.bias] if step.bias else [weight]
    scope = scope_of(weight)
    beside = [n for n in shapes if n != weight and len(shapes[n]) == 1 and scope_of(n) == scope]
    return [weight, *beside] if len(beside) == 1 else [weight]
