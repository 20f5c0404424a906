"""Importing mesh-tensorflow on TensorFlow 2, and running one of its graphs on one device."""

from __future__ import annotations

import importlib
import sys
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import Any, Callable

from .setup import import_tensorflow

tf = import_tensorflow().compat.v1
tf.disable_v2_behavior()
tf.logging.set_verbosity(tf.logging.ERROR)


def _import_mesh() -> Any:
    """Without its Estimators, TPUs and data sets, which need what TensorFlow has since dropped."""
    modes = SimpleNamespace(TRAIN="train", EVAL="eval", PREDICT="infer")
    importlib.import_module("tensorflow.compat.v1").__dict__["estimator"] = SimpleNamespace(
        ModeKeys=modes, CheckpointSaverListener=object, SessionRunHook=object
    )
    for name in ("simd_mesh_impl", "tpu_variables", "transformer"):
        sys.modules[f"mesh_tensorflow.{name}"] = ModuleType(f"mesh_tensorflow.{name}")
    package = importlib.import_module("mesh_tensorflow")
    folder = Path(package.__path__[0], "transformer")
    sys.modules["mesh_tensorflow.transformer"].__path__ = [str(folder)]
    importlib.import_module("mesh_tensorflow.transformer.transformer_layers")
    return package


mtf = _import_mesh()
transformer: Any = sys.modules["mesh_tensorflow.transformer.transformer"]


def imported(mesh: Any, ids: Any) -> Any:
    shape = [mtf.Dimension(name, size) for name, size in zip(("batch", "length"), ids.shape)]
    return mtf.import_tf_tensor(mesh, tf.constant(ids, tf.int32), mtf.Shape(shape))


class _OneDevice(mtf.placement_mesh_impl.PlacementMeshImpl):  # type: ignore[name-defined,misc]
    def einsum(self, equation: str, *factors: Any) -> Any:
        """A matrix that is fed in half precision is widened once the other factors are there.

        TensorFlow runs an operation as soon as it can, so it would widen all matrices at the start.
        """
        with tf.control_dependencies([each for each in factors if not _is_widened(each)]):
            wide = [_widen(each.op.inputs[0]) if _is_widened(each) else each for each in factors]
        return super().einsum(equation, *wide)


def _widen(placeholder: Any, name: str | None = None) -> Any:
    return tf.cast(placeholder, tf.float32, name)


def _is_widened(tensor: Any) -> bool:
    return bool(tensor.op.type == "Cast" and tensor.op.inputs[0].op.type == "Placeholder")


def lowered(mesh: Any) -> Any:
    one_device = _OneDevice([], [], [""])
    return mtf.Lowering(mesh.graph, {mesh: one_device}, autostack=False)


def run(
    build: Callable[[Any], dict[str, Any]], value_of: Callable[[str, list[int]], Any]
) -> dict[str, Any]:
    """Compute what `build(mesh)` returns. Variables are fed, so that no weight is held twice."""
    feeds = {}

    def fed(name: str, shape: list[int], **_: Any) -> Any:
        value = value_of(name, shape)
        placeholder = tf.placeholder(value.dtype, shape)
        feeds[placeholder] = value
        with tf.name_scope(None):  # Mesh TensorFlow finds a variable again by this name
            return (
                tf.identity(placeholder, name) if value.itemsize == 4 else _widen(placeholder, name)
            )

    # Optimising a graph takes longer than running it once, and may reorder its arithmetic.
    config = tf.ConfigProto()
    config.graph_options.rewrite_options.disable_meta_optimizer = True
    with tf.Graph().as_default(), tf.Session(config=config) as session:
        mesh = mtf.Mesh(mtf.Graph(), "mesh")
        with tf.variable_scope(tf.get_variable_scope(), custom_getter=fed):
            outputs = build(mesh)
        lowering = lowered(mesh)
        fetches = {name: lowering.export_to_tf_tensor(each) for name, each in outputs.items()}
        return dict(session.run(fetches, feeds))
