"""Prints how many of a graph's matrices in half precision are wide at once, by its peak memory.

python -m tests.parity.narrow_graphs mesh|saved, with both TensorFlow runtimes on the path.
"""

import resource
import sys
import tempfile

import numpy as np

from hubport.reference.workers.spill import Spill
from hubport.reference.workers.tensorflow.mesh import mtf, run, tf
from hubport.reference.workers.tf1 import pruned_graph

LAYERS, WIDTH, ROWS = 16, 4096, 64
MATRIX = Spill(tempfile.gettempdir()).empty((WIDTH, WIDTH), np.float16)


def mesh_graph(mesh):
    rows, *widths = mtf.Dimension("rows", ROWS), *(mtf.Dimension(name, WIDTH) for name in "ab")
    x = mtf.ones(mesh, [rows, widths[0]])
    for n in range(LAYERS):
        x = mtf.einsum([x, mtf.get_variable(mesh, f"layer_{n}", widths)], [rows, widths[1 - n % 2]])
    return {"x": x}


def run_saved_graph():
    with tf.Graph().as_default() as graph:
        x = tf.ones([ROWS, WIDTH])
        for n in range(LAYERS):
            x @= tf.placeholder(tf.float32, MATRIX.shape, f"layer_{n}")
    narrow = {f"layer_{n}": MATRIX.dtype for n in range(LAYERS)}
    widening = pruned_graph._widening(graph.as_graph_def(), narrow)
    pruned_graph._open_session(widening).run(x.name, {f"{name}:0": MATRIX for name in narrow})


def peak_bytes():
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit


if __name__ == "__main__":
    MATRIX[...] = 0
    before = peak_bytes()
    run(mesh_graph, lambda *_: MATRIX) if sys.argv[1] == "mesh" else run_saved_graph()
    print((peak_bytes() - before) / (4 * MATRIX.size))
