"""What only the graph of a Model Garden SavedModel records about its encoder and its head."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import dropwhile, takewhile

from hubport.sdk import SourceError
from hubport.sdk.tf1 import Graph, Node, Outcome

from .weights import ANY_LOGITS

_TANH_GELU_FACTOR = 0.044715


@dataclass(frozen=True)
class ForwardPass:
    """One traced call of the whole encoder. Its nodes are in the order in which they were made."""

    model: Graph
    function: Graph

    @classmethod
    def find(cls, model: Graph) -> "ForwardPass | None":
        whole = [
            function
            for function in model.functions.values()
            if any("word_embeddings/" in name for name in function.nodes)
            and any(node.op == "Softmax" for node in function.nodes.values())
        ]
        return cls(model, min(whole, key=lambda each: len(each.nodes))) if whole else None

    def is_pre_norm(self) -> bool:
        before_attention = takewhile(lambda node: node.op != "Softmax", self._nodes)
        return any("self_attention_layer_norm/" in node.name for node in before_attention)

    def epsilon(self) -> float | None:
        if len(found := set(self._epsilons())) > 1:
            raise SourceError(
                f"the layer norms differ in epsilon ({', '.join(map(str, sorted(found)))}), "
                "and BERT has one for all"
            )
        return found.pop() if found else None

    def activation(self) -> str | None:
        """The name in transformers of what lies between the two feed-forward projections."""
        rest = dropwhile(lambda node: "/intermediate/" not in node.name, self._nodes)
        nodes = self._with_callees(list(takewhile(lambda node: "/output/" not in node.name, rest)))
        ops = {node.op for node in nodes}
        if ops & {"Erf", "Erfc"}:
            return "gelu"
        if "Tanh" in ops and _TANH_GELU_FACTOR in map(_scalar, nodes):
            return "gelu_new"
        return "relu" if "Relu" in ops else None

    @property
    def _nodes(self) -> list[Node]:
        return list(self.function.nodes.values())

    def _with_callees(self, nodes: Sequence[Node]) -> list[Node]:
        callees = (self.model.functions.get(node.attrs.get("f", "")) for node in nodes)
        return [*nodes, *(node for callee in callees if callee for node in callee.nodes.values())]

    def _epsilons(self) -> Iterator[float]:
        for node in (node for node in self._nodes if "layer_norm/" in node.name):
            if node.op.startswith("FusedBatchNorm"):
                yield _short(node.attrs.get("epsilon", 1e-4))
            elif node.op == "Rsqrt":
                terms = (term for total in self._inputs(node) for term in self._inputs(total))
                yield from (value for value in map(_scalar, terms) if value is not None)

    def _inputs(self, node: Node) -> Iterator[Node]:
        return filter(None, map(self.function.producer, node.inputs))


def tokenizes(model: Graph) -> tuple[bool, bool]:
    """Whether the model has tensorflow-text's WordPiece inside, and whether that folds case."""
    ops = {node.op for function in model.functions.values() for node in function.nodes.values()}
    return "WordpieceTokenizeWithOffsets" in ops, "CaseFoldUTF8" in ops


def head_outcome(model: Graph) -> Outcome | None:
    """A span labeler takes its logits apart as soon as it has them."""
    for function in model.functions.values():
        nodes = function.nodes.values()
        after = dropwhile(lambda node: not node.name.endswith(f"{ANY_LOGITS}/BiasAdd"), nodes)
        if any(node.op == "Unpack" for node in after):
            return "two halves"
    return None


def _scalar(node: Node) -> float | None:
    value = node.value
    if value is None or value.shape or value.dtype.kind != "f":
        return None
    return _short(float(value))


def _short(value: float) -> float:
    """The decimal that was written in the code, before it became a float32."""
    return float(f"{value:.6g}")
