"""From the operations of a forward pass to its steps: tables, linear layers, norms, attention."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from hubport.search.layout import Shapes

Kind = Literal[
    "tensor", "view", "lookup", "position lookup", "product", "scale", "add", "softmax",
    "attention", "other",
]  # fmt: skip


@dataclass(eq=False)
class Operation:
    """A `view` rearranges its inputs, and `attention` takes a query, a key and a value."""

    kind: Kind
    inputs: Sequence["Operation"] = ()
    names: Sequence[str] = ()
    """Of a stored `tensor`. It has several if it is tied."""
    axes: Mapping[int, int] | None = None
    """Where each axis of the result comes from, counted from the end. None if they stay.

    That is an axis of the input, or in a product the number of an input. A softmax has the axis
    that it runs along under -1. An axis that is not listed cannot be followed.
    """


@dataclass(eq=False)
class Step:
    kind: Literal["table", "linear", "norm", "scores", "softmax", "attention"]
    reads: Sequence["Step"] = ()
    """The step before it, or all the tables whose sum it reads."""
    weight: Sequence[str] = ()
    bias: str | None = None
    parts: Sequence["Step"] = ()
    """The linear layers for the query, the key and the value."""
    is_ordered: bool = True
    """False if the query and the key may be the other way round."""
    is_positional: bool = False
    residual: Sequence["Step"] = ()
    """What is added to its result."""

    def __post_init__(self) -> None:
        self.depth: int = 1 + max((step.depth for step in (*self.reads, *self.parts)), default=0)


def steps_of(operations: Iterable[Operation], shapes: Shapes) -> list[Step]:
    """Each operation must follow its inputs. A tensor that is not in `shapes` makes no step."""
    reader = _Reader(shapes)
    for operation in operations:
        reader.read(operation)
    return reader.steps


@dataclass
class _Reader:
    shapes: Shapes
    steps: list[Step] = field(default_factory=list)
    held: dict[Operation, Sequence[str]] = field(default_factory=dict)
    """The names of the stored tensor that an operation yields, however it is rearranged."""
    latest: dict[Operation, list[Step]] = field(default_factory=dict)
    """The last steps that went into an operation's result."""

    def read(self, operation: Operation) -> None:
        stored = [self.held[each] for each in operation.inputs if each in self.held]
        if operation.kind == "tensor" or (operation.kind == "view" and stored):
            self.latest[operation] = []
            if names := [name for name in operation.names if name in self.shapes]:
                self.held[operation] = names
            elif len(set(map(tuple, stored))) == 1:
                self.held[operation] = stored[0]
            return
        flows = [self.latest[each] for each in operation.inputs if self.latest[each]]
        before = _deepest(step for flow in flows for step in flow)
        if stored:
            step = self._use(operation.kind, stored[0], before)
        else:
            step = self._combine(operation, flows, before)
        if step:
            self.steps.append(step)
        is_summand = step and step.kind == "table" and operation.kind == "add"
        self.latest[operation] = before if not step else [*before, step] if is_summand else [step]

    def _use(self, kind: Kind, weight: Sequence[str], before: list[Step]) -> Step | None:
        is_vector = len(self.shapes[weight[0]]) == 1
        if kind == "add" and is_vector and len(before) == 1:
            before[0].bias = before[0].bias or weight[0]
        elif kind == "scale" and is_vector and before:
            return Step("norm", before, weight)
        elif kind == "product" and before:
            return Step("linear", before, weight)
        elif kind in ("lookup", "product") and not is_vector:  # the product is with one-hot rows
            return Step("table", (), weight)
        elif kind == "position lookup" or (kind == "add" and not is_vector and before):
            return Step("table", (), weight, is_positional=True)
        return None

    def _combine(
        self, operation: Operation, flows: list[list[Step]], before: list[Step]
    ) -> Step | None:
        parts = [flow[0] for flow in flows if len(flow) == 1]
        match operation.kind, sorted(step.kind for step in parts):
            case "attention", ["linear", "linear", "linear"]:
                return Step("attention", parts[0].reads, parts=parts)
            case "product", ["linear", "linear"]:
                return Step("scores", parts=parts)
            case "softmax", ["scores"]:
                key = self._operand_along(operation, parts[0])
                ordered = parts[0].parts[::-1] if key == 0 else parts[0].parts
                return Step("softmax", parts=ordered, is_ordered=key is not None)
            case "product", ["linear", "softmax"]:
                value, softmax = sorted(parts, key=lambda step: step.kind)
                projections = (*softmax.parts, value)
                return Step(
                    "attention", value.reads, parts=projections, is_ordered=softmax.is_ordered
                )
            case "add", _ if len(flows) == 2 and flows[0] != flows[1]:
                skipping = flows[0] if flows[1] == before else flows[1]
                before[0].residual = before[0].residual or skipping
        return None

    def _operand_along(self, softmax: Operation, scores: Step) -> int | None:
        """Which input of the product has the positions that the softmax runs along: the key."""
        operation, axis = softmax, -1
        while True:
            if operation.axes is not None:
                if axis not in operation.axes:
                    return None
                axis = operation.axes[axis]
            earlier = [each for each in operation.inputs if self.latest[each] == [scores]]
            if not earlier:
                return axis
            operation = earlier[0]


def _deepest(steps: Iterable[Step]) -> list[Step]:
    distinct = list(dict.fromkeys(steps))
    depth = max((step.depth for step in distinct), default=0)
    return [step for step in distinct if step.depth == depth]


MATRIX_PRODUCT = {-2: 0, -1: 1}
"""Its rows are those of the first input, and its columns those of the second."""


def permuted(order: Sequence[int]) -> dict[int, int]:
    """The `axes` of a transposition."""
    rank = len(order)
    return {at - rank: axis % rank - rank for at, axis in enumerate(order)}


def contracted(equation: str) -> dict[int, int]:
    """The `axes` of an einsum of two inputs."""
    inputs, _, result = equation.replace(" ", "").partition("->")
    left, _, right = inputs.partition(",")
    return {
        at - len(result): int(letter in right)
        for at, letter in enumerate(result)
        if (letter in left) != (letter in right)
    }
