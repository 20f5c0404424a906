"""Each runs in a new interpreter, which has imported nothing yet."""

import subprocess
import sys
from textwrap import dedent

PRELUDE = """
import builtins, sys
from hubport.reference.workers.unused_imports import putting_off_unused_imports
"""


def printed_by(program):
    command = [sys.executable, "-c", PRELUDE + dedent(program)]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout.split()


def test_the_frameworks_import_without_the_slow_modules_and_their_functions_still_work():
    program = """
        with putting_off_unused_imports():
            import sentence_transformers.util, transformers.modeling_utils
        print([m for m in ("scipy.optimize", "scipy.stats", "sklearn") if m in sys.modules])
        print(sentence_transformers.util.similarity.pairwise_distances([[0, 0]], [[3, 4]]).item())
    """
    assert printed_by(program) == ["[]", "5.0"]


def test_any_other_import_is_the_real_one():
    program = """
        before = builtins.__import__
        with putting_off_unused_imports():
            from scipy.optimize import OptimizeResult, linear_sum_assignment
        real = sys.modules["scipy.optimize"].linear_sum_assignment
        print(linear_sum_assignment is real, builtins.__import__ is before)
    """
    assert printed_by(program) == ["True", "True"]
