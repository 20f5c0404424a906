import pytest
import torch

from hubport.parity.corrections import correct
from hubport.parity.target import Correction


class Pool(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.norm = torch.nn.LayerNorm(2)

    def pool(self, mode):
        return mode


def test_corrections_hold_until_they_are_closed():
    model = Pool()
    epsilon = Correction("", "LayerNorm", "eps", 1e-12)
    with correct(model, [epsilon, Correction("", "Pool", "pool", "max", "mode", "min")]):
        assert model.norm.eps == 1e-12
        assert [model.pool(mode="min"), model.pool(mode="mean")] == ["max", "mean"]
    assert (model.norm.eps, model.pool(mode="min")) == (1e-5, "min")


@pytest.mark.parametrize(
    "correction",
    [
        Correction("", "RMSNorm", "eps", 1e-12),
        Correction("", "LayerNorm", "epsilon", 1e-12),
        Correction("", "LayerNorm", "weight", 1.0),
        Correction("", "LayerNorm", "_version", 2),
        Correction("", "LayerNorm", "eps", 1e-12, "mode", "min"),
    ],
    ids=str,
)
def test_only_a_plain_value_that_the_class_has_is_corrected(correction):
    model = Pool()
    with pytest.raises(ValueError, match="nothing to correct"):
        correct(model, [Correction("", "LayerNorm", "eps", 0.5), correction])
    assert model.norm.eps == 1e-5
