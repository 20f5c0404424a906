"""How a wrong tensor is described."""

import numpy as np
import pytest

from hubport.formats.tensor import Tensor
from hubport.parity.tensor_faults import tensor_faults

RIGHT = np.random.default_rng(0).normal(size=(40, 24)).astype("f4")


def faults(values, name="model.dense.weight"):
    return tensor_faults({name: Tensor.of(values)}, {"model.dense.weight": Tensor.of(RIGHT)})


@pytest.mark.parametrize(
    ("values", "words"),
    [
        (RIGHT.T.copy(), "is transposed"),
        (RIGHT[:, :8].copy(), "has shape (40, 8), and should have (40, 24)"),
        (RIGHT * np.nan, "holds NaN"),
        (RIGHT * 0, "is freshly initialised: every value is"),
        (RIGHT[[0, 2, 1, *range(3, 40)]], "has 2 of its rows in another order, from row 1 on"),
        (RIGHT.T.reshape(40, 24), "has its values in another order"),
        (RIGHT * 8, "is multiplied by 8"),
        (RIGHT + (np.arange(40) == 7).astype("f4")[:, None], "in 1 of 40 rows, first in 7"),
        (RIGHT + np.float32(0.01), "differs by up to 0.01 in 40 of 40 rows"),
    ],
)
def test_a_fault_is_put_into_words(values, words):
    [fault] = faults(values)

    assert words in fault


def test_a_tensor_is_found_without_the_scope_of_its_base_model():
    assert faults(RIGHT.T.copy(), "dense.weight") == ["dense.weight is transposed"]


def test_further_rows_and_last_digits_are_no_fault():
    assert faults(np.concatenate([RIGHT * np.float32(1 + 1e-7), RIGHT])) == []
