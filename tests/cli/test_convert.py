import hashlib
import json
import shutil
import subprocess
import sys

import pytest
import torch
from safetensors.torch import load_file

from tests.tampering import run_snippet


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_the_example_converts_into_a_model_that_works(cli, example, out):
    run = cli("convert", example, out, "--json", "--license", "mit", "--language", "no,en")

    assert (run.status, run.json["verdict"]) == (0, "passed")
    assert run.json["unproved"] == [
        "that training's text was cut by sentencepiece.bpe.model, "
        "which the checkpoint does not name"
    ]
    assert "layer 2" in run.stderr
    card = (out / "README.md").read_text()
    assert "license: mit\nlanguage:\n- 'no'\n- en\n" in card
    assert "'token_str': 'Paris'" in run_snippet(card, out).split("}")[0]


def test_the_manifest_has_the_hash_of_every_file(cli, example, out):
    cli("convert", example, out, "--no-verify")
    manifest = json.loads((out / "hubport.json").read_text())

    def hashes(folder):
        return {name: hashlib.sha256(data).hexdigest() for name, data in contents(folder).items()}

    assert manifest["sources"] == hashes(example)
    assert hashes(out).items() > manifest["files"].items()
    assert hashes(out).keys() - manifest["files"].keys() == {"README.md", "hubport.json"}
    assert manifest["verdict"] == "unverified"
    assert "unverified" in (out / "README.md").read_text()


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_a_narrower_dtype_is_proved_at_full_strictness(cli, example, out, dtype):
    run = cli("convert", example, out, "--dtype", dtype, "--max-shard-size", "20KB", "--json")

    assert run.json["verdict"] == "passed"
    assert run.json["parity"]["rounding_drift"] > 1e-5
    shards = [load_file(path) for path in out.glob("model-*-of-*.safetensors")]
    assert len(shards) > 2
    assert {t.dtype for shard in shards for t in shard.values()} == {getattr(torch, dtype)}
    assert cli("verify", out, "--from", example).status == 0


def test_failed_parity_leaves_the_output_as_it_was(cli, example, out):
    cli("convert", example, out, "--no-verify")
    before = contents(out)

    run = cli("convert", example, out, "--set", "layer_norm_eps=1e-3", "--json")

    assert (run.status, run.json["verdict"]) == (1, "failed")
    assert "parity failed at embeddings" in run.stderr
    assert contents(out) == before
    assert list(out.parent.iterdir()) == [out]


def test_verify_fails_against_another_checkpoint(cli, roberta, out):
    cli("convert", roberta / "untied", out, "--no-verify")

    run = cli("verify", out, "--from", roberta / "xlmr", "--json")

    assert (run.status, run.json["verdict"]) == (1, "failed")


def test_only_an_earlier_conversion_is_replaced(cli, example, out):
    cli("convert", example, out, "--no-verify", "--max-shard-size", "20KB")
    assert cli("convert", example, out, "--no-verify").status == 0
    assert [path.name for path in out.glob("model*")] == ["model.safetensors"]

    (out / "thesis.tex").write_text("years of work")
    run = cli("convert", example, out, "--no-verify")

    assert run.status == 2
    assert "thesis.tex" in run.stderr
    assert (out / "thesis.tex").exists()


def test_a_file_that_arrives_during_the_run_is_not_lost(cli, example, out, monkeypatch):
    out.mkdir()
    monkeypatch.setattr("hubport.Manifest.write", lambda *_: (out / "thesis.tex").touch())

    assert cli("convert", example, out, "--no-verify").status == 2
    assert list(out.iterdir()) == [out / "thesis.tex"]


def test_the_users_changes_to_an_earlier_conversion_are_not_lost(cli, example, out):
    cli("convert", example, out, "--no-verify")
    with (out / "README.md").open("a") as card:
        card.write("Please cite us.\n")
    assert cli("convert", example, out, "--no-verify").status == 0
    assert (out / "README.md").read_text().endswith("Please cite us.\n")

    (out / "model.safetensors").write_text("fine-tuned")

    assert cli("convert", example, out, "--no-verify").status == 2
    assert (out / "model.safetensors").read_text() == "fine-tuned"


def test_the_output_is_never_the_source(cli, example, out):
    shutil.copytree(example, out)

    run = cli("convert", out, out)

    assert run.status == 2
    assert "holds the source" in run.stderr


@pytest.mark.parametrize(
    "flags",
    [
        ["--dtype", "int4"],
        ["--max-shard-size", "large"],
        ["--set", "hidden_act"],
        ["--set", "hidden_act=[gelu"],
        ["--set", "id2label={0: a}"],
        ["--set", "layer_norm_eps=.nan"],
        ["--labels", "a,a"],
        ["--license", "Apache 2"],
        ["--language", "English"],
        ["--tokenizer", "no/such/folder"],
    ],
)
def test_a_bad_flag_is_named(cli, example, out, flags):
    run = cli("convert", example, out, *flags, "--json")

    assert run.status == run.json["error"]["exit_status"] == 2
    assert f"error: {flags[0]}" in run.stderr


def test_inspect_shows_where_each_value_came_from(cli, example):
    model = cli("inspect", example, "--json").json

    assert model["config"]["hidden_size"] == {"value": 48, "origin": "shape"}
    assert model["config"]["num_attention_heads"] == {"value": 4, "origin": "checkpoint"}
    assert "stale copy" in cli("inspect", example).stdout


@pytest.mark.parametrize(
    ("arguments", "unwanted"),
    [
        (["convert", "{example}", "{out}", "--no-verify"], {"torch", "transformers", "fairseq"}),
        (["--help"], {"numpy", "pydantic", "huggingface_hub"}),
    ],
)
def test_imports_no_more_than_it_needs(example, out, arguments, unwanted):
    arguments = [each.format(example=example, out=out) for each in arguments]
    command = [sys.executable, "-X", "importtime", "-m", "hubport", *arguments]

    run = subprocess.run(command, capture_output=True, text=True, check=True)

    imported = {line.rpartition("|")[2].strip() for line in run.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & unwanted


@pytest.mark.parametrize(
    ("command", "arguments"),
    [("convert", "SOURCE OUT"), ("publish", "[ORG/MODEL]..."), ("runtimes install", "NAME...")],
)
def test_help_shows_arguments_as_they_are_typed(cli, command, arguments):
    lines = cli(*command.split(), "--help").stdout.splitlines()

    assert lines[0].endswith(f"{command} [OPTIONS] {arguments}")
    assert lines[lines.index("Arguments:") + 1].startswith(f"  {arguments}  ")
