"""A folder is run in the dtype that its config loads."""

import json

import pytest
import torch
from transformers import AutoModel, RobertaPreLayerNormConfig, RobertaPreLayerNormModel

from hubport import ParityError, Recipe, convert, verify


@pytest.fixture
def huge_residuals(tmp_path):
    """Each weight fits in float16, and the sum of two layers does not."""
    sizes = {"hidden_size": 16, "intermediate_size": 16, "max_position_embeddings": 32}
    config = RobertaPreLayerNormConfig(
        vocab_size=30, num_hidden_layers=2, num_attention_heads=2, **sizes
    )
    model = RobertaPreLayerNormModel(config).requires_grad_(False)
    for layer in model.encoder.layer:
        layer.output.dense.bias[0] = 4e4
    model.save_pretrained(tmp_path / "source")
    return tmp_path / "source"


def test_a_model_that_overflows_fails_and_the_way_forward_works(huge_residuals, out):
    with pytest.raises(ParityError, match=r"as float16, .* NaN or infinity; use --dtype bfloat16"):
        convert(huge_residuals, out, Recipe(dtype="float16", tokenizer=["none"]))

    manifest = convert(huge_residuals, out, Recipe(dtype="bfloat16", tokenizer=["none"]))

    assert "dtype" in [check.name for check in manifest.parity.checks]
    assert AutoModel.from_pretrained(out).dtype == torch.bfloat16
    assert verify(out).report.verdict == "passed"


def test_half_precision_that_the_user_asked_for_is_known_to_a_later_check(roberta, out):
    convert(roberta / "half", out, Recipe(dtype="float16", verify=False))

    assert json.loads((out / "hubport.json").read_bytes())["model"]["rounded_to"] is None
    assert verify(out, roberta / "half").report.verdict == "passed"


def test_wide_sinusoids_round_alike_on_both_sides(forged, out):
    """At this width, NumPy's and torch's float32 sines round apart in half precision."""
    assert convert(forged("fairseq_wide"), out, Recipe(dtype="float16")).verdict == "passed"
