"""Prints how many of a graph's matrices in half precision are wide at once, by its peak memory.

python -m tests.parity.narrow_graphs mesh|saved, with both TensorFlow runtimes on the path.
"""

import re
import sys
import tempfile
from pathlib import Path

import numpy as np

from hubport.reference.workers import disclosures, spill
from hubport.reference.workers.tensorflow.mesh import mtf, run, tf
from hubport.reference.workers.tf1 import pruned_graph
from hubport.reference.workers.tf1.edited import EditedVariables

LAYERS, WIDTH, ROWS = 16, 4096, 64
NAMES = [f"layer_{n}/kernel" for n in range(LAYERS)]


def run_mesh_graph(matrix):
    def build(mesh):
        rows, *widths = mtf.Dimension("rows", ROWS), *(mtf.Dimension(n, WIDTH) for n in "ab")
        x = mtf.ones(mesh, [rows, widths[0]])
        for n, name in enumerate(NAMES):
            x = mtf.einsum([x, mtf.get_variable(mesh, name, widths)], [rows, widths[1 - n % 2]])
        return {"x": x}

    run(build, lambda *_: matrix)


def run_saved_graph(matrix):
    with tf.Graph().as_default() as graph:
        x = tf.ones([ROWS, WIDTH])
        for name in NAMES:
            x @= tf.placeholder(tf.float32, matrix.shape, name)
    widening = pruned_graph._widening(graph.as_graph_def(), dict.fromkeys(NAMES, matrix.dtype))
    pruned_graph._open_session(widening).run(x.name, {f"{name}:0": matrix for name in NAMES})


def peak_bytes():
    """Not by `getrusage`, whose peak starts from that of the process which started this one."""
    return 1024 * int(re.search(r"VmHWM:\s+(\d+)", Path("/proc/self/status").read_text())[1])


if __name__ == "__main__":
    disclosures.begin({})
    spill.current = spill.Spill(tempfile.gettempdir())
    shape = [WIDTH, WIDTH]
    variables = EditedVariables({NAMES[0]: shape}, lambda _: np.zeros(shape, np.float16))
    matrix, before = variables.to_feed(NAMES[0]), peak_bytes()
    assert matrix.dtype == np.float16
    {"mesh": run_mesh_graph, "saved": run_saved_graph}[sys.argv[1]](matrix)
    print((peak_bytes() - before) / (4 * matrix.size))
