"""The dense layers that someone has put on the encoder, and how a SavedModel connects them."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from hubport.sdk.tf1 import Graph, Node, Outcome, Reading

_OUTCOMES: dict[str, Outcome] = {
    "Softmax": "softmax",
    "LogSoftmax": "softmax",
    "Sigmoid": "sigmoid",
    "Unpack": "two halves",
}
_ACTIVATIONS = {"Elu", "Exp", "LeakyRelu", "Relu", "Selu", "Softplus", "Tanh"}


@dataclass(frozen=True)
class TracedLayer:
    """A dense layer in a traced call of the whole model."""

    function: Graph
    output: Node
    """Its last node before any activation."""

    @classmethod
    def find(cls, model: Graph, scope: str) -> "TracedLayer | None":
        """Nodes are named after the layer, within other scopes than its variables are."""
        for name in (scope, scope.rpartition("/")[2]):
            pattern = re.compile(rf"(.*/)?(?<!transform/){re.escape(name)}/BiasAdd")
            found = [
                cls(function, node)
                for function in model.functions.values()
                for node in function.nodes.values()
                if node.op == "BiasAdd" and pattern.fullmatch(node.name)
            ]
            if found:
                return max(found, key=TracedLayer._fitness)
        return None

    @cached_property
    def reading(self) -> Reading:
        if (product := self._source(self.output)) is None or product.op != "MatMul":
            return "every token"  # Keras multiplies more than two axes by Tensordot
        source = self._source(product)
        # Of a Hub encoder's outputs, only the pooler's has one row for each text.
        if source is None or source.op.endswith("Call") or "pooler_transform/" in source.name:
            return "pooler"
        return "first token" if source.op == "StridedSlice" else "mixture of states"

    @property
    def outcome(self) -> Outcome | None:
        return next((_OUTCOMES[op] for op in self._next_ops if op in _OUTCOMES), None)

    @property
    def activation(self) -> str | None:
        """One that is no way to read logits."""
        return min(_ACTIVATIONS.intersection(self._next_ops), default=None)

    def follows(self, other: "TracedLayer") -> bool:
        """Whether it depends on the output of `other`."""
        return other.function is self.function and other.output.name in self._upstream

    def reads_tanh_of(self, other: "TracedLayer") -> bool:
        product = self._source(self.output)
        tanh = product and self._source(product)
        return bool(tanh and tanh.op == "Tanh" and self._source(tanh) is other.output)

    def _fitness(self) -> tuple[bool, int]:
        """The trace for inference has no dropout, and the largest shows the most layers."""
        ops = [node.op for node in self.function.nodes.values()]
        return "RandomUniform" not in ops, len(ops)

    @cached_property
    def _next_ops(self) -> list[str]:
        nodes = (node for node in self.function.nodes.values() if node.op != "Identity")
        return [node.op for node in nodes if self._source(node) is self.output]

    @cached_property
    def _upstream(self) -> set[str]:
        found: set[str] = set()
        pending = [self.output]
        while pending:
            new = [node for node in self._inputs(pending.pop()) if node.name not in found]
            found.update(node.name for node in new)
            pending += new
        return found

    def _source(self, node: Node) -> Node | None:
        """What computes a node's first input. Dropout is an Identity, except in training."""
        for _ in self.function.nodes:
            source = self.function.producer(node.inputs[0]) if node.inputs else None
            if source is None or source.op != "Identity":
                return source
            node = source
        return None

    def _inputs(self, node: Node) -> Iterator[Node]:
        return filter(None, map(self.function.producer, node.inputs))
