"""What only the graph knows: the head count, the form of GELU, epsilon, and what a head reads.

Facts are found by following edges from a variable, since operations are named differently in
every fork and on a TPU. Each is None where the graph does not tell.
"""

import re
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Literal

from hubport.formats.tf_graph import Graph, Node

Reading = Literal["pooler", "first token", "every token", "mixture of states"]
Outcome = Literal["softmax", "sigmoid", "squared error", "two halves"]

VARIABLES = {"Variable", "VariableV2", "VarHandleOp"}
PRODUCTS = {"MatMul", "BatchMatMul", "BatchMatMulV2", "BatchMatMulV3", "Einsum", "XlaEinsum"}
GATHERS = {"Gather", "GatherV2", "ResourceGather"}
_SUMS = {"Add", "AddV2"}
_CARRIERS = {"Identity", "Enter", "Cast"}
_VIEWS = {*_CARRIERS, "ReadVariableOp", "Reshape", "ConcatV2"}
DEAD_ENDS = re.compile(r"Assign|.*Apply|Save|Shape|.*IsInitialized|IsVariableInitialized")
BACKWARD_PASS = re.compile(r"(^|/)gradients(_\d+)?/")
PART = re.compile(r"/part_\d+$")

# The first entry whose operations are all present names the function.
_ACTIVATIONS = (
    ({"Erf"}, "gelu"),
    ({"Erfc"}, "gelu"),
    ({"Tanh", "Pow"}, "gelu_new"),
    ({"Relu"}, "relu"),
)
_READINGS: Mapping[str, Reading] = {
    "Tanh": "pooler",
    "StridedSlice": "first token",
    **dict.fromkeys(_SUMS, "every token"),  # the end of the last layer norm
    **dict.fromkeys(("Mean", "Sum", "Max", "ConcatV2"), "mixture of states"),
}
_SHAPERS = {*_VIEWS, "Squeeze", "Transpose"}
_SOFTMAXES = re.compile(r"Softmax|LogSoftmax|ArgMax|.*SoftmaxCrossEntropyWithLogits")


class Dataflow:
    """Answers about variables, which are given by their usual names."""

    def __init__(self, graph: Graph, stored: Mapping[str, str]) -> None:
        self.graph = graph
        self._stored = stored
        self._parts: defaultdict[str, list[Node]] = defaultdict(list)
        self._consumers: defaultdict[str, list[Node]] = defaultdict(list)
        for node in graph.nodes.values():
            if node.op in VARIABLES:
                self._parts[PART.sub("", node.name)].append(node)
            elif not (DEAD_ENDS.match(node.op) or BACKWARD_PASS.search(node.name)):
                for producer in self._producers(node):
                    self._consumers[producer.name].append(node)

    def head_count(self, query_bias: str, width: int) -> int | None:
        """Queries become (batch, length, heads, size). ALBERT reshapes the bias itself.

        Without a bias, give the kernel. BigBird reshapes that to (width, heads, size).
        """
        after = [*self._after(query_bias), *self._readers(self._products(query_bias))]
        reshapes = [node for node in after if node.op == "Reshape"]
        shapes = [self._integers(shape) for n in reshapes for shape in self._producers(n)[1:]]
        shapes = [shape for shape in shapes if len(shape) != 3 or shape[0] == width]
        for rank in (4, 2, 3):
            for *_, heads, size in (shape for shape in shapes if len(shape) == rank):
                if heads > 0 and heads * size == width:
                    return heads
        return None

    def activation(self, bias: str) -> str | None:
        """transformers' name for the function between this bias and the next product."""
        operations = {node.op for node in self._after(bias)}
        return next((name for needed, name in _ACTIVATIONS if needed <= operations), None)

    def epsilon(self, gain: str) -> float | None:
        """What a layer norm adds to the variance."""
        scaling = _first(self._after(gain), lambda op: op == "Mul")
        before = _walk([scaling] if scaling else [], self._producers)
        root = _first(before, lambda op: op.startswith(("Rsqrt", "Sqrt", "FusedBatchNorm")))
        if root is None:
            return None
        sums = (node for node in self._producers(root) if node.op in _SUMS)
        terms = (self._scalar(term) for node in sums for term in self._producers(node))
        found = next(filter(None, terms), root.attrs.get("epsilon"))
        return found and float(f"{found:.6g}")  # 1e-12 is stored as 9.99999996e-13

    def depth(self, biases: Iterable[str]) -> int | None:
        """How often these shared biases are added in turn. Replicas of a model do not add up."""

        def unchanged(node: Node) -> Sequence[Node]:
            return self._consumers[node.name] if node.op in VARIABLES | _VIEWS else ()

        readers = (_walk(self._nodes_of(bias), unchanged) for bias in biases)
        uses = {node for nodes in readers for node in nodes if node.op in {"BiasAdd", *_SUMS}}
        return max((len(uses & set(_walk([use], self._producers))) for use in uses), default=None)

    def multiplies_by(self, weight: str) -> bool:
        """Whether the forward pass uses this matrix. Some graphs only declare their variables."""
        return bool(self._products(weight))

    def is_hidden(self, bias: str) -> bool:
        """Whether the output of the layer with this bias goes into a further product."""
        return any(node.op in PRODUCTS for node in self._after(bias))

    def variables_before(self, weights: Iterable[str], *, first: bool = False) -> set[str]:
        """The variables that go into the products with these matrices, or into the `first` one."""
        products = [node for weight in weights for node in self._products(weight)]
        starts = [[node] for node in products] if first else [products]
        nodes = min((list(_walk(start, self._producers)) for start in starts), key=len, default=[])
        found = {PART.sub("", node.name) for node in nodes if node.op in VARIABLES}
        return {usual for usual, name in self._stored.items() if name in found}

    def reading(self, weight: str) -> Reading | None:
        """What a head's weight is multiplied with, behind any dropout and reshaping."""

        def source(node: Node) -> Sequence[Node]:
            skipped = 1 if node.op.startswith("Select") else 0  # dropout's condition
            return self._producers(node)[skipped : skipped + 1]

        product = _first(self._after(weight), PRODUCTS.__contains__)
        origin = _first(_walk([product] if product else [], source), _READINGS.__contains__)
        return _READINGS[origin.op] if origin else None

    def outcome(self, bias: str) -> Outcome | None:
        """What becomes of a head's logits, in a loss or on the way to a prediction."""
        addition = _first(self._readers(self._nodes_of(bias)), {"BiasAdd", *_SUMS}.__contains__)
        readers = self._readers([addition] if addition else [])
        operations = {node.op for node in readers}
        if any(node.attrs.get("num", node.attrs.get("num_split")) == 2 for node in readers):
            return "two halves"
        # The sigmoid's cross-entropy is written out, and starts by taking the logits' sign off.
        if "Sigmoid" in operations or {"GreaterEqual", "Neg"} <= operations:
            return "sigmoid"
        if any(map(_SOFTMAXES.fullmatch, operations)):
            return "softmax"
        errors = self._readers([node for node in readers if node.op == "Sub"])
        is_squared = "SquaredDifference" in operations or any(n.op == "Square" for n in errors)
        return "squared error" if is_squared else None

    def interleaves(self, table: str) -> bool | None:
        """Whether a partitioned table is looked up with id modulo the number of its parts."""
        after = list(self._after(table))
        lookup = _first(after, lambda op: op in GATHERS or op in PRODUCTS)
        if lookup is None:
            return None
        for gather in (node for node in after if node.op in GATHERS):
            for ids in self._producers(gather)[1:2]:
                if ids.op == "DynamicPartition":
                    parts = [self._uncarried(node) for node in self._producers(ids)[1:]]
                    return any(node.op in ("FloorMod", "Mod") for node in parts)
        return False

    def _after(self, variable: str) -> Iterator[Node]:
        """The forward pass from a variable, nearest first, as far as a product or a lookup."""

        def onward(node: Node) -> Sequence[Node]:
            is_end = node.op in PRODUCTS or node.op in GATHERS
            return () if is_end else self._consumers[node.name]

        return _walk(self._nodes_of(variable), onward)

    def _products(self, weight: str) -> list[Node]:
        return [node for node in self._readers(self._nodes_of(weight)) if node.op in PRODUCTS]

    def _readers(self, nodes: Sequence[Node]) -> list[Node]:
        """The operations that compute with these, behind any that only pass them on."""

        def onward(node: Node) -> Sequence[Node]:
            is_passed_on = node in nodes or node.op in _SHAPERS
            return self._consumers[node.name] if is_passed_on else ()

        return [node for node in _walk(nodes, onward) if node not in nodes]

    def _nodes_of(self, variable: str) -> list[Node]:
        return self._parts[self._stored.get(variable, "")]

    def _producers(self, node: Node) -> list[Node]:
        return [found for name in node.inputs if (found := self.graph.producer(name))]

    def _uncarried(self, node: Node) -> Node:
        *_, source = _walk([node], lambda n: self._producers(n)[:1] if n.op in _CARRIERS else ())
        return source

    def _scalar(self, node: Node) -> float | None:
        value = self._uncarried(node).value
        is_number = value is not None and value.size == 1 and value.dtype != object
        return float(value.item()) if value is not None and is_number else None

    def _integers(self, node: Node) -> list[int]:
        """A shape, with -1 for each size that is only known at run time."""
        node = self._uncarried(node)
        if node.op == "Pack":
            return [int(self._scalar(size) or -1) for size in self._producers(node)]
        value = node.value
        is_shape = value is not None and value.ndim == 1 and value.dtype.kind == "i"
        return list(map(int, value[:8])) if value is not None and is_shape else []


def _walk(start: Sequence[Node], neighbours: Callable[[Node], Iterable[Node]]) -> Iterator[Node]:
    """Breadth first, each node once."""
    queue, seen = deque(start), set(start)
    while queue:
        yield (node := queue.popleft())
        for neighbour in neighbours(node):
            if neighbour not in seen:
                seen.add(neighbour)
                queue.append(neighbour)


def _first(nodes: Iterable[Node], is_wanted: Callable[[str], bool]) -> Node | None:
    return next((node for node in nodes if is_wanted(node.op)), None)
