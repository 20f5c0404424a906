"""A TensorFlow graph as data to look at, from a `.meta` file or a SavedModel. Nothing is run."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from hubport.formats.source_file import SourceFile, read_bytes
from hubport.formats.tensor import Array, dtype_named
from hubport.formats.tf_protos import DTYPES, STRING, parse
from hubport.formats.view import is_shape

MAX_GRAPH_BYTES = (2 << 30) - 1  # protobuf's own limit
MAX_CONSTANT_SIZE = 1 << 28
MAX_PADDING = 1024
"""A constant may omit repeats of its last value. One that omits more is not expanded."""

_VALUE_FIELDS = {
    "float32": "float_val",
    "float64": "double_val",
    "float16": "half_val",
    "bfloat16": "half_val",
    "int64": "int64_val",
    "uint32": "uint32_val",
    "uint64": "uint64_val",
    "bool": "bool_val",
}


class Node:
    def __init__(self, message: Any, file: SourceFile) -> None:
        self.name: str = message.name
        self.op: str = message.op
        self._message = message
        self._file = file

    def __repr__(self) -> str:
        return f"<{self.op} {self.name}>"

    @cached_property
    def inputs(self) -> tuple[str, ...]:
        """The tensors that it reads, as written (`name`, `name:1`), without control edges."""
        return tuple(name for name in self._message.input if not name.startswith("^"))

    @cached_property
    def attrs(self) -> dict[str, Any]:
        """Those that are one number, some bytes, or the name of a function."""
        return {
            entry.key: value.name if kind.name == "func" else value
            for entry in self._message.attr
            for kind, value in entry.value.ListFields()
            if kind.name != "tensor"
        }

    @cached_property
    def value(self) -> Array | None:
        """What a `Const` holds. None for any other node, and beyond `MAX_PADDING`."""
        if self.op != "Const":
            return None
        tensors = (entry.value.tensor for entry in self._message.attr if entry.key == "value")
        try:
            return next(map(_constant, tensors), None)
        except ValueError as error:
            raise self._file.damaged(f"the constant {self.name} is malformed: {error}") from error


@dataclass(frozen=True)
class Graph:
    """The main graph, or one function of its library."""

    nodes: Mapping[str, Node]
    functions: Mapping[str, "Graph"] = field(default_factory=dict)
    outputs: Mapping[tuple[str, str], str] = field(default_factory=dict)
    """The tensor behind each output of a SavedModel, by the signature's name and its own."""

    def producer(self, tensor: str) -> Node | None:
        """The node behind one of a node's `inputs`. None for the argument of a function."""
        return self.nodes.get(tensor.partition(":")[0])


def read_meta_graph(path: Path) -> Graph:
    file = SourceFile(path)
    return _graph(_parse_file("MetaGraph", file).graph_def, file)


def read_saved_model(path: Path) -> Graph:
    """The graph for inference in a `saved_model.pb`, given as that file or as its folder."""
    file = SourceFile(path / "saved_model.pb" if path.is_dir() else path)
    if not (metas := _parse_file("SavedModel", file).meta_graphs):
        raise file.wrong_kind("a SavedModel")
    meta = min(metas, key=_unfitness)
    outputs = {(s.key, o.key): o.value.name for s in meta.signature_def for o in s.value.outputs}
    return replace(_graph(meta.graph_def, file), outputs=outputs)


def _unfitness(meta: Any) -> tuple[bool, bool]:
    """An export may also hold graphs for training, and one that hides the model in a TPU call."""
    tags = set(meta.meta_info_def.tags)
    return "tpu" in tags, bool(tags & {"train", "eval"})


def _parse_file(message: str, file: SourceFile) -> Any:
    if file.size > MAX_GRAPH_BYTES:
        raise file.refusal("is larger than a graph can be (2 GiB)")
    if file.head().startswith((b"version https:", b"<")):
        raise file.wrong_kind("a TensorFlow graph")
    return parse(message, read_bytes(file, 0, file.size), file)


def _graph(message: Any, file: SourceFile) -> Graph:
    def by_name(nodes: Iterable[Any]) -> dict[str, Node]:
        return {node.name: Node(node, file) for node in nodes}

    if not message.node:
        raise file.wrong_kind("a TensorFlow graph")
    library = message.library.function
    return Graph(
        by_name(message.node), {one.signature.name: Graph(by_name(one.node_def)) for one in library}
    )


def _constant(tensor: Any) -> Array | None:
    shape = tuple(axis.size for axis in tensor.shape.dim)
    if not is_shape(shape) or (size := math.prod(shape)) > MAX_CONSTANT_SIZE:
        raise ValueError(f"it declares the shape {shape}")
    if tensor.dtype == STRING:
        listed = np.array(list(tensor.string_val) or [b""], object)
    elif tensor.dtype not in DTYPES or (dtype := dtype_named(DTYPES[tensor.dtype])).kind == "c":
        return None
    elif tensor.content:
        return np.frombuffer(tensor.content, dtype).reshape(shape)
    else:
        source = _VALUE_FIELDS.get(dtype.name, "int_val")
        listed = np.array(list(getattr(tensor, source)) or [0])
        listed = listed.astype("u2").view(dtype) if source == "half_val" else listed.astype(dtype)
    if len(listed) == 1:
        return np.broadcast_to(listed.reshape(()), shape)
    if size - len(listed) > MAX_PADDING:
        return None
    # The last value that is listed stands for all that follow.
    return np.pad(listed, (0, size - len(listed)), "edge").reshape(shape)
