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


def test_widening_does_not_overflow_a_mask_that_is_made_in_float32():
    torch.manual_seed(0)
    sizes = {
        f"{side}_{key}": size
        for side in ("encoder", "decoder")
        for key, size in {"layers": 1, "attention_heads": 2, "ffn_dim": 16}.items()
    }
    config = transformers.FSMTConfig(src_vocab_size=9, tgt_vocab_size=10, d_model=16, **sizes)
    model = transformers.FSMTForConditionalGeneration(config).eval().requires_grad_(False)
    before = model(IDS, decoder_input_ids=IDS, use_cache=False).logits

    with widened(model):
        wide = model(IDS, decoder_input_ids=IDS, use_cache=False).logits

    assert wide.dtype == torch.float64
    assert (wide - before).abs().max() < 1e-6
    assert torch.finfo(torch.float64).bits == 64
