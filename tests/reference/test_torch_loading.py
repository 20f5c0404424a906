import argparse
import io
import pickle
from collections import defaultdict

import numpy as np
import pytest
import torch

from hubport.reference.workers.torch_loading import _Unpickler, load_restricted

NAMESPACE = b"cargparse\nNamespace\n"


@pytest.mark.parametrize(
    ("program", "cause"),
    [
        (NAMESPACE + b"(N(Vdump_patches\nI1\ndtb.", "alter a class"),
        (b"(Vmodule\n" + NAMESPACE + b"Vfile\nVsource\ntQ.", "source code"),
    ],
)
def test_a_pickle_cannot_reach_torchs_patch_writer(program, cause):
    with pytest.raises(pickle.UnpicklingError, match=cause):
        _Unpickler(io.BytesIO(program)).load()

    assert not hasattr(argparse.Namespace, "dump_patches")


def test_numpy_numbers_and_default_dicts_keep_their_values(tmp_path):
    values = {"length": np.int64(40), "rate": np.float32(0.5), "sizes": defaultdict(list, a=[1])}
    torch.save(values, tmp_path / "saved.pt")

    assert load_restricted(str(tmp_path / "saved.pt")) == values
