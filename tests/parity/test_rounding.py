import copy

import pytest
import torch
import transformers

from hubport.parity.rounding import nudged, widened

IDS = torch.tensor([[5, 6, 7, 8]])


@pytest.fixture
def model():
    torch.manual_seed(0)
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 2}
    config = transformers.BertConfig(vocab_size=9, num_attention_heads=2, **sizes)
    return transformers.BertForMaskedLM(config).eval().requires_grad_(False)


def last_state(model):
    return model(IDS, output_hidden_states=True).hidden_states[-1]


def test_widening_equals_a_float64_model_and_leaves_no_trace(model):
    before, exact = last_state(model), last_state(copy.deepcopy(model).double())

    with widened(model):
        assert torch.equal(last_state(model), exact)
        assert next(model.bert.encoder.parameters()).dtype == torch.float32

    assert torch.equal(last_state(model), before)


def test_nudging_changes_only_last_digits(model):
    before = last_state(model)

    with nudged(model, seed=1):
        assert 0 < (last_state(model) - before).abs().max() < 2e-6

    assert torch.equal(last_state(model), before)
