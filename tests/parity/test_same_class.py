"""A source in transformers' own layout has no choice of class, which excuses no edited config."""

import pytest
from transformers import GPT2Config, GPT2LMHeadModel

from hubport import Recipe, convert, verify
from tests.tampering import editing_json


@pytest.fixture
def source(tmp_path):
    sizes = {"n_embd": 8, "n_layer": 1, "n_head": 2, "n_positions": 32}
    config = GPT2Config(vocab_size=30, bos_token_id=0, eos_token_id=0, **sizes)
    GPT2LMHeadModel(config).save_pretrained(tmp_path / "source")
    return tmp_path / "source"


def test_an_added_setting_fails_and_is_not_blamed_on_the_class(source, out):
    convert(source, out, Recipe(tokenizer=["none"], verify=False))
    with editing_json(out / "config.json") as config:
        config["output_hidden_states"] = True
    with editing_json(out / "generation_config.json") as config:
        config["return_dict_in_generate"] = True

    report = verify(out, source).report

    assert [check.name for check in report.checks if not check.passed] == [
        "config",
        "generation config",
    ]
    assert report.warnings == []


def test_a_config_that_names_another_class_fails(source, out):
    """That class loads without a missing tensor, and a pipeline would build it."""
    convert(source, out, Recipe(tokenizer=["none"], verify=False))
    with editing_json(out / "config.json") as config:
        config["architectures"] = ["GPT2Model"]

    failure = verify(out, source).report.first_failure

    assert (failure.name, failure.detail.split()[0]) == ("config", "architectures")
