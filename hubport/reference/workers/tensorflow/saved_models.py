"""Loading a stranger's SavedModel, once it is clear that it can do nothing but compute."""

from __future__ import annotations

from pathlib import Path
from typing import Any, Iterator

from ..serve import RefusedError
from ..wire import File
from .pure_ops import why_impure
from .setup import import_tensorflow

# Functions read their variables and call one another, and their traces for training drop out.
_FUNCTION_OPS = """
    Assert If NoOp PartitionedCall RandomUniform ReadVariableOp ResourceGather
    StatefulPartitionedCall StatelessIf
"""


def load_pure(folder: File) -> Any:
    tensorflow, graphs = import_tensorflow(), _meta_graphs(folder)
    # Without objects, loading would run the main graph's own initialisers.
    if len(graphs) != 1 or not graphs[0].object_graph_def.nodes:
        raise RefusedError("saved_model.pb is not one model as TensorFlow 2 saves it")
    if why := why_impure(_reachable_ops(graphs[0]), also=_FUNCTION_OPS.split()):
        raise RefusedError(f"{why} (--no-verify converts without running it)")
    return tensorflow.saved_model.load(folder)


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
    from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

    return SavedModel.FromString(Path(folder, "saved_model.pb").read_bytes()).meta_graphs


def _reachable_ops(graph: Any) -> Iterator[str]:
    """Of every function that an object holds: loading calls some, such as those that make tables.

    The rest of the library saves and restores files for other languages, and Python never calls it.
    """
    library = graph.graph_def.library.function
    pending = list(graph.object_graph_def.concrete_functions)
    for saved in graph.object_graph_def.nodes:
        pending += saved.function.concrete_functions
        pending.append(saved.bare_concrete_function.concrete_function_name)
    bodies: dict[str, list[Any]] = {}
    for function in library:
        bodies.setdefault(function.signature.name, []).extend(function.node_def)
    while pending:
        for node in bodies.pop(pending.pop(), []):
            yield node.op
            for value in node.attr.values():
                pending += [value.func.name, *(function.name for function in value.list.func)]
