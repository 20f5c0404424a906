"""A checkpoint's variables, read by TensorFlow, and which of them plays which part."""

from __future__ import annotations

import re
from collections import defaultdict
from typing import Any, Iterable, NamedTuple

from ..serve import RefusedError
from ..tensorflow.setup import import_tensorflow
from ..wire import Tf1Request
from .edited import EditedVariables
from .weights import ChosenWeights

tf = import_tensorflow()

_NORM = re.compile(r"(.*/|)(?:LayerNorm|layer_?norm|layer_normalization)(?:_(\d+))?/(\w+)", re.I)
_NORM_PARTS = {"weight": "gamma", "scale": "gamma", "bias": "beta", "offset": "beta"}
_ALBERT_COUNTER = re.compile(r"(?<=/)(attention|ffn)_1(?=/)")
_PAIRED = re.compile(r"(.*output_(?=weights|bias)|.*/(?=kernel|bias))(weights|kernel|bias)")
"""Names that say which matrix goes with which vector, though their scope may hold more."""
_NOT_A_TASK = re.compile(
    r"(^|/)(embeddings(_project)?|encoder|pooler|seq_relationship|(\w+_)?predictions)/"
)


class Linear(NamedTuple):
    weight: str
    bias: str


class Variables:
    """Values by stored or edited name. `in_tower` and `anywhere` find it by the authors' name."""

    def __init__(self, request: Tf1Request) -> None:
        weights = ChosenWeights(request)
        self.tower = f"{request['tower']}/" if request["tower"] else ""
        self._head_scope = f"{request['head_scope']}/" if request["head_scope"] else ""
        self.edited = EditedVariables(weights.shapes, weights.value)
        self.shapes = self.edited.shapes
        self._stored = _by_original_name(self.shapes)

    def value(self, name: str) -> Any:
        """The variable's value in float32, however it is stored."""
        return self.edited.value(name)

    def has(self, name: str) -> bool:
        return self.tower + name in self._stored

    def in_tower(self, name: str) -> str:
        if self.has(name):
            return self._stored[self.tower + name]
        if name.startswith("embeddings/"):  # ELECTRA's generator borrows them
            return self.anywhere(name)
        raise RefusedError(f"TensorFlow finds no variable {self.tower}{name} in the checkpoint")

    def anywhere(self, name: str) -> str:
        """Find `name` under any scope. Of several, take the one nearest to the tower's scope."""
        found = [each for each in self._stored if f"/{each}".endswith(f"/{name}")]
        if not found:
            raise RefusedError(f"TensorFlow finds no variable {name} in the checkpoint")
        return self._stored[max(found, key=lambda each: (self._shared_scopes(each), -len(each)))]

    def scopes(self, pattern: str) -> list[str]:
        """The scopes in the tower that match, in the order of their numbers."""
        matches = (re.match(f"{re.escape(self.tower)}({pattern})/", n) for n in self._stored)
        found = {match[1] for match in matches if match}
        return sorted(found, key=lambda scope: list(map(int, re.findall(r"\d+", scope))))

    def task_layers(self) -> list[Linear]:
        """What fine-tuning added, whatever it is called: a matrix and a vector in one scope."""
        top = self.tower[: self.tower.rfind("/", 0, -1) + 1]
        scopes: dict[str, dict[int, list[str]]] = defaultdict(lambda: defaultdict(list))
        for name, shape in sorted(self.shapes.items()):
            inner = name[len(top) :] if name.startswith(top) else name
            if not _NOT_A_TASK.search(inner):
                pair = _PAIRED.fullmatch(name)
                scope = f"{pair[1]}*" if pair else name.rpartition("/")[0]
                scopes[scope][len(shape)].append(name)
        layers = [
            Linear(by_rank[2][0], by_rank[1][0])
            for by_rank in scopes.values()
            if len(by_rank[2]) == len(by_rank[1]) == 1 and not self.edited.is_dropped(by_rank[2][0])
        ]
        return [layer for layer in layers if f"{layer.weight}/".startswith(self._head_scope)]

    def _shared_scopes(self, name: str) -> int:
        same = [ours == theirs for ours, theirs in zip(self.tower.split("/"), name.split("/"))]
        return [*same, False].index(False)


def _by_original_name(names: Iterable[str]) -> dict[str, str]:
    """Keras numbers layer norms across the whole graph, and the originals within each scope."""
    norms = {name: _NORM.fullmatch(name) for name in names}
    numbers = defaultdict(set)
    for norm in filter(None, norms.values()):
        numbers[norm[1]].add(int(norm[2] or 0))
    stored = {}
    for name, match in norms.items():
        original = name
        if match:
            place = sorted(numbers[match[1]]).index(int(match[2] or 0))
            scope = f"LayerNorm_{place}" if place else "LayerNorm"
            original = f"{match[1]}{scope}/{_NORM_PARTS.get(match[3], match[3])}"
        stored[_ALBERT_COUNTER.sub(r"\1", original)] = name
    return stored
