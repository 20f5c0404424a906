"""A process's first call of torch's vector maths is as exact as its second."""

import os
import subprocess
import sys

import pytest
import torch

from tests.conftest import ROOT

# A process has one first call, and a fork is the quickest new process.
COUNT_INEXACT_FIRST_CALLS = """
import os, numpy, torch
import hubport.reference.workers.devices

values = torch.from_numpy(numpy.linspace(0.1, 3, 200_000, dtype="float32"))
inexact = 0
for _ in range(200):
    if not os.fork():
        torch.set_num_threads(2)
        torch.ones(300, 300) @ torch.ones(300, 300)  # wakes both threads, as a layer would
        values + values
        os._exit(not torch.equal(values.tanh(), values.tanh()))
    inexact += os.wait()[1] != 0
print(inexact)
"""


@pytest.mark.skipif(
    not (torch.backends.mkl.is_available() and hasattr(os, "fork")), reason="needs MKL and fork"
)
def test_two_threads_do_not_race_to_an_inexact_kernel():
    """The race is left to chance, so this catches it often but not always, on Intel processors."""
    command = [sys.executable, "-c", COUNT_INEXACT_FIRST_CALLS]

    assert subprocess.check_output(command, cwd=ROOT, text=True).strip() == "0"
