"""Gives tensors their places by name, shape and layer, where the original cannot be watched."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from hubport.search.layout import LAYER, PROJECTIONS, Doubt, Layout, Match, Shapes, scope_of

Module = tuple[str, ...]
"""The name of a weight, and that of its bias if it has one."""

_IN_A_LAYER = {
    "square": (*PROJECTIONS, "attention_output"),
    "widening": ("up",),
    "narrowing": ("down",),
    "norm": ("attention_norm", "feed_forward_norm"),
}
_AROUND_THE_LAYERS = {
    "table": ("words", "positions", "types", "lm.output"),
    "norm": ("embedding_norm", "final_norm", "lm.norm"),
    "square": ("pooler", "lm.dense", "detector.dense"),
    "narrowing": ("widening",),
    "widening": ("sentences", "detector.logits"),
    "vector": ("lm.bias",),
}
"""The places that a module of each shape can have."""
_WORDS = {
    "query": "query|queries|w?q",
    "key": "keys?|w?k",
    "value": "values?|w?v",
    "attention_norm": "attention|attn|att",
    "feed_forward_norm": "final|ffn?|mlp|forward",
    "words": "words?|vocab|tokens|wte",
    "positions": "pos|positions?|positional|wpe",
    "types": "types?|segments?",
    "embedding_norm": "emb|embed|embeddings?",
    "pooler": "pooler|pool",
}
"""What people call a place, as a whole word of a name."""
_GAIN, _BIAS = r"(gamma|weight|scale|gain|\bg)$", r"(beta|bias|offset|shift|\bb)$"
_NUMBER = re.compile(r"\d{1,4}(?=[./])")


def match_by_name(shapes: Shapes, layout: Layout) -> Match:
    """Only a name that says so, or being the last of its shape, settles a module's place."""
    vectors = Counter(shape[0] for shape in shapes.values() if len(shape) == 1)
    layers = _layers(list(shapes))
    if not (vectors and layers):
        return Match()
    search = _Search(shapes, layout, width=vectors.most_common(1)[0][0], names={}, doubts=[])
    for n, names in enumerate(layers):
        search.settle(names, _IN_A_LAYER, {"n": n, "group": n, "inner": 0})
    in_layers = {name for names in layers for name in names}
    search.settle([name for name in shapes if name not in in_layers], _AROUND_THE_LAYERS, {})
    return Match(search.names, doubts=search.doubts)


def _layers(names: Sequence[str]) -> list[list[str]]:
    """The names in each layer. Layers are the numbered scopes that hold the most tensors."""
    stacks: dict[str, dict[int, list[str]]] = defaultdict(lambda: defaultdict(list))
    for name in names:
        for number in _NUMBER.finditer(name):
            stacks[name[: number.start()]][int(number[0])].append(name)

    def size(stack: Mapping[int, list[str]]) -> tuple[int, int]:
        return sum(map(len, stack.values())), len(stack)

    stack = max(stacks.values(), key=size, default={})
    # Renaming some of a layer's tensors leaves the others in a scope of their own.
    is_partial = any(len(layer) < 2 * len(LAYER) for layer in stack.values())
    parts = [each for each in stacks.values() if each.keys() == stack.keys()]
    return [
        list(dict.fromkeys(name for part in (parts if is_partial else [stack]) for name in part[n]))
        for n in sorted(stack)
    ]


@dataclass
class _Search:
    shapes: Shapes
    layout: Layout
    width: int
    names: dict[str, str]
    doubts: list[Doubt]

    def settle(
        self, names: Sequence[str], fitting: Mapping[str, Sequence[str]], numbers: Mapping[str, int]
    ) -> None:
        by_shape = defaultdict(list)
        for shape, module in self._modules(names):
            by_shape[shape].append(module)
        placed: dict[str, Module] = {}
        for shape, possible in fitting.items():
            usual = {
                place: [name.format(**numbers) for name in self.layout[place]]
                for place in possible
                if place in self.layout
            }
            modules, places = by_shape[shape], list(usual)
            for says in (_has_usual_name, _has_word, _shares_scope):
                pairs = [(p, m) for p in places for m in modules if says(m, p, usual[p], placed)]
                for place, module in pairs:
                    if sum(p == place or m == module for p, m in pairs) == 1:
                        placed[place] = module
                        places.remove(place)
                        modules.remove(module)
            if len(places) == len(modules) == 1 and (numbers or shape in ("table", "vector")):
                placed[places.pop()] = modules.pop()
            for place in usual.keys() & placed.keys():
                self.names.update(zip(placed[place], usual[place], strict=False))
            if modules and places and (numbers or shape in ("table", "norm", "square")):
                self._doubt(modules, {place: usual[place] for place in places})

    def _doubt(self, modules: Sequence[Module], usual: Mapping[str, Sequence[str]]) -> None:
        longest_first = sorted(modules, key=lambda module: (-self.shapes[module[0]][0], module))
        guesses = {
            old: new
            for module, names in zip(longest_first, usual.values(), strict=False)
            for old, new in zip(module, names, strict=False)
        }
        weights = sorted(module[0] for module in modules)
        self.doubts.append(Doubt(weights, guesses, f"which is {' or '.join(usual)}"))

    def _modules(self, names: Sequence[str]) -> Iterator[tuple[str, Module]]:
        scopes = defaultdict(list)
        for name in names:
            scopes[scope_of(name)].append(name)
        for members in scopes.values():
            members.sort(key=lambda name: (-len(self.shapes[name]), bool(re.search(_BIAS, name))))
            ranks = [len(self.shapes[name]) for name in members]
            if ranks == [1, 1] and re.search(_GAIN, members[0]):
                yield "norm", tuple(members)
            elif ranks == [2, 1] and not self._is_table(members[0]):
                matrix, (outputs,) = (self.shapes[name] for name in members)
                shape = "narrowing" if outputs == self.width else "widening"
                yield "square" if matrix[0] == matrix[1] else shape, tuple(members)
            else:
                rows = {shape[:1] for shape in self.shapes.values() if len(shape) == 2}
                for name in members:
                    if len(self.shapes[name]) == 2:
                        yield "table", (name,)
                    elif self.shapes[name] in rows:
                        yield "vector", (name,)

    def _is_table(self, name: str) -> bool:
        """An output's copy of the word table has a bias beside it, and is no layer of its own."""
        twins = [n for n, shape in self.shapes.items() if shape == self.shapes[name]]
        is_long = self.shapes[name][0] > self.width
        return is_long and len(twins) > 1 and not any(map(_NUMBER.search, twins))


def _has_usual_name(module: Module, _: str, usual: Sequence[str], __: object) -> bool:
    """Whatever scope is around it, and however its layer is called."""
    ending = re.split(r"\d[./]", usual[0])[-1]
    return bool(re.search(rf"(^|\d[./]|^[^\d]*[./]){re.escape(ending)}$", module[0]))


def _has_word(module: Module, place: str, *_: object) -> bool:
    within_layer = _NUMBER.split(module[0], maxsplit=1)[-1]
    words = re.findall(r"[a-z0-9]+", within_layer.lower())
    return place in _WORDS and any(re.fullmatch(_WORDS[place], word) for word in words)


def _shares_scope(module: Module, place: str, _: object, placed: Mapping[str, Module]) -> bool:
    """A norm that is alone with one half of a layer belongs to that half."""
    halves = {"attention_norm": ("value", "down"), "feed_forward_norm": ("down", "value")}
    if place not in halves or not placed.keys() >= {"value", "down"}:
        return False
    scopes = [module[0][: end.end()] for end in re.finditer(r"[./]", module[0])]
    own, other = (sum(map(placed[half][0].startswith, scopes)) for half in halves[place])
    return own > other
