"""Loading a stranger's SavedModel, once it is clear that it can do nothing but compute."""

from __future__ import annotations

import os
from importlib import import_module
from pathlib import Path
from tempfile import mkdtemp
from typing import Any, Iterable, Iterator

from .. import disclosures
from ..serve import RefusedError
from ..wire import File
from .pure_ops import why_impure
from .setup import import_tensorflow

# Functions read their variables and call one another, and their traces for training drop out.
_FUNCTION_OPS = """
    Assert If NoOp PartitionedCall RandomUniform ReadVariableOp ResourceGather
    StatefulPartitionedCall StatelessIf
"""
# What a preprocessing model adds. Its table is filled from a file, which must be one of its assets.
_TEXT_OPS = """
    CaseFoldUTF8 HashTableV2 InitializeTableFromTextFileV2 LookupTableFindV2 LookupTableImportV2
    LookupTableSizeV2 NormalizeUTF8 RaggedGather RaggedRange RaggedTensorToTensor
    RegexSplitWithOffsets StaticRegexReplace StringToHashBucketFast TFText>RoundRobinTrim
    UnsortedSegmentSum WordpieceTokenizeWithOffsets
"""
_READS_FILE, _WORDPIECE = "InitializeTableFromTextFileV2", "WordpieceTokenizeWithOffsets"
_PASS_ON = {_READS_FILE, "Const", "Identity", "NoOp", "StatefulPartitionedCall"}
_ENDINGS = {"Softmax": "softmax", "LogSoftmax": "softmax", "Sigmoid": "sigmoid"}


def load_pure(folder: File) -> Any:
    tensorflow, graphs = import_tensorflow(), _meta_graphs(folder)
    # Without objects, loading would run the main graph's own initialisers.
    if len(graphs) != 1 or not graphs[0].object_graph_def.nodes:
        raise RefusedError("saved_model.pb is not one model as TensorFlow 2 saves it")
    ops = {node.op for node in _nodes_of(graphs[0], _held_functions(graphs[0]))}
    allowed = _FUNCTION_OPS + (_TEXT_OPS if _WORDPIECE in ops else "")
    why = why_impure(ops, also=allowed.split())
    if not why and _READS_FILE in ops and not _reads_only_assets(graphs[0]):
        why = "the graph fills a table from a file that may be none of its assets"
    if why:
        raise RefusedError(f"{why} (--no-verify converts without running it)")
    if _WORDPIECE in ops:
        import_module("tensorflow_text")  # this registers its operations
    return tensorflow.saved_model.load(folder)


def before_probabilities(folder: File) -> tuple[File, str | None]:
    """A SavedModel that returns logits, and what this one turns them into, if anything.

    Probabilities near 0 or 1 would hide any error in the logits.
    """
    saved, removed = _parsed(folder), set()
    for graph in saved.meta_graphs:
        for function in graph.graph_def.library.function:
            for node in _last_nodes(function):
                shapes = node.attr["_output_shapes"].list.shape if node.op in _ENDINGS else ()
                if shapes and len(shapes[0].dim) in (2, 3):  # attention's softmax has four axes
                    removed.add(_ENDINGS[node.op])
                    _bypass(function, node)
    if not removed:
        return folder, None
    disclosures.patch(f"the final {' and '.join(sorted(removed))} is left off, to compare logits")
    copy = Path(mkdtemp())
    for path in Path(folder).glob("*"):
        if path.is_dir():
            (copy / path.name).symlink_to(path)
    (copy / "saved_model.pb").write_bytes(saved.SerializeToString())
    return str(copy), removed.pop() if len(removed) == 1 else None


def layer_norm_epsilons(folder: File) -> set[float]:
    """What the layers named `…layer_norm` add to the variance, as it was written in the code."""
    found = set()
    for function in _meta_graphs(folder)[0].graph_def.library.function:
        for node in (node for node in function.node_def if "layer_norm/" in node.name):
            if node.op.startswith("FusedBatchNorm") and "epsilon" in node.attr:
                found.add(node.attr["epsilon"].f)
            elif node.name.endswith("/batchnorm/add/y"):  # Keras does not fuse a tiny epsilon
                found.update(node.attr["value"].tensor.float_val)
    return {float(f"{epsilon:.6g}") for epsilon in found}


def _meta_graphs(folder: File) -> Any:
    return _parsed(folder).meta_graphs


def _parsed(folder: File) -> Any:
    from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

    return SavedModel.FromString(Path(folder, "saved_model.pb").read_bytes())


def _last_nodes(function: Any) -> Iterator[Any]:
    """Those that compute a function's results."""
    nodes = {node.name: node for node in function.node_def}
    for tensor in function.ret.values():
        node = nodes.pop(tensor.partition(":")[0], None)
        while node is not None and node.op == "Identity":
            node = nodes.pop(node.input[0].partition(":")[0], None)
        if node is not None:
            yield node


def _bypass(function: Any, node: Any) -> None:
    """Within a function, a tensor's name has the name that its operation gives that output."""
    node.op = "Identity"
    for reader in function.node_def:
        for at, tensor in enumerate(reader.input):
            if tensor.startswith(f"{node.name}:"):
                reader.input[at] = f"{node.name}:output:0"


def _reads_only_assets(graph: Any) -> bool:
    """Whether a function that reads a file has no string at hand but the path of an asset."""
    objects, string = graph.object_graph_def, import_tensorflow().string.as_datatype_enum
    if any(os.sep in asset.filename for asset in graph.asset_file_def):
        return False
    for name in set(_held_functions(graph)):
        nodes = list(_nodes_of(graph, [name]))
        if any(node.op == _READS_FILE for node in nodes):
            bound = objects.concrete_functions[name].bound_inputs
            kinds = {objects.nodes[number].WhichOneof("kind") for number in bound}
            has_text = any(n.op == "Const" and n.attr["dtype"].type == string for n in nodes)
            if has_text or kinds - {"asset", "resource"} or {n.op for n in nodes} - _PASS_ON:
                return False
    return True


def _held_functions(graph: Any) -> list[str]:
    """Every function that an object holds: loading calls some, such as those that make tables.

    The rest of the library saves and restores files for other languages, and Python never calls it.
    """
    names = list(graph.object_graph_def.concrete_functions)
    for saved in graph.object_graph_def.nodes:
        names += saved.function.concrete_functions
        names.append(saved.bare_concrete_function.concrete_function_name)
    return names


def _nodes_of(graph: Any, functions: Iterable[str]) -> Iterator[Any]:
    """Of these functions, and of all that they call."""
    bodies: dict[str, list[Any]] = {}
    for function in graph.graph_def.library.function:
        bodies.setdefault(function.signature.name, []).append(function.node_def)
    pending = list(functions)
    while pending:
        for node in (node for body in bodies.pop(pending.pop(), []) for node in body):
            yield node
            for value in node.attr.values():
                pending += [value.func.name, *(function.name for function in value.list.func)]
