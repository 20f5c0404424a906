"""What will hurt a user stands beside the verdict, wherever that is shown."""

import json

import pytest
from transformers import BertConfig, BertModel

from hubport import Manifest, Recipe, SourceError, inspect
from hubport.hub.description import render_description
from tests.tampering import editing_json


def test_a_key_that_nothing_reads_is_written_and_warned_of_everywhere(cli, example, out):
    run = cli("convert", example, out, "--json", "--no-verify", "--set", "dropuot=0.3")

    [warning] = [each for each in run.json["warnings"] if "dropuot" in each]
    assert "Did you mean attention_probs_dropout_prob or" in warning
    assert json.loads((out / "config.json").read_bytes())["dropuot"] == 0.3
    assert warning in json.loads((out / "hubport.json").read_bytes())["warnings"]
    assert "Warning: --set dropuot" in run.stderr.partition("Verdict: ")[2]
    for page in ((out / "README.md").read_text(), render_description(Manifest.find(out), "a/b")):
        assert "**Warning:** --set dropuot" in page.partition("**Verdict")[2].partition("## ")[0]


@pytest.mark.parametrize(("key", "is_read"), [("ema", False), ("classifier_dropout", True)])
def test_a_key_that_only_the_class_reads_is_no_cause_for_a_warning(example, key, is_read):
    warnings = inspect(example, Recipe(set={key: 0.2})).warnings

    assert any(f"--set {key} " in warning for warning in warnings) is not is_read


def test_an_override_that_no_output_shows_is_listed_as_unproved(cli, example, out):
    run = cli(
        "convert",
        example,
        out,
        "--json",
        "--set",
        "hidden_dropout_prob=0.4",
        "--set",
        "initializer_range=5.0",
    )

    assert run.json["verdict"] == "passed"
    assert (
        "hidden_dropout_prob = 0.4, which the user set: the original has 0.0"
        in run.json["unproved"]
    )
    assert "initializer_range = 5.0, which the user set" in run.json["unproved"][-1]
    assert "embedding rows" in run.json["parity"]["coverage"]


@pytest.mark.parametrize("name", ["config.json", "generation_config.json"])
def test_nan_in_a_source_is_refused(tmp_path, name):
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_attention_heads": 2}
    BertModel(BertConfig(vocab_size=10, num_hidden_layers=1, **sizes)).save_pretrained(tmp_path)
    (tmp_path / "generation_config.json").write_text("{}")
    with editing_json(tmp_path / name) as content:
        content["temperature"] = float("nan")

    with pytest.raises(SourceError, match=r"temperature .*NaN"):
        inspect(tmp_path, Recipe(tokenizer=["none"]))
