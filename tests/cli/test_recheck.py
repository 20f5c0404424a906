"""`hubport verify` without the original, against the outputs that the folder has recorded."""

import json
import os
import shutil
import subprocess
import sys
import zipfile

import numpy as np
import pytest
from huggingface_hub import HfApi
from transformers.activations import ACT2CLS

import hubport
from hubport.manifest import EVIDENCE_NAME, sha256_of
from hubport.parity.evidence import Evidence
from hubport.targets.transformers.comparison import compare
from tests.conftest import ROOT
from tests.tampering import editing_json, editing_weights

pytestmark = pytest.mark.xdist_group("recheck")
REPO = "acme/xlmr"


@pytest.fixture(scope="module")
def converted(example, tmp_path_factory):
    hubport.convert(example, folder := tmp_path_factory.mktemp("converted"))
    return folder


@pytest.fixture
def folder(converted, out):
    return shutil.copytree(converted, out)


def failures(run):
    return {c["name"]: c["detail"] for c in run.json["parity"]["checks"] if not c["passed"]}


def spoil_weights(folder):
    with editing_weights(folder) as tensors:
        tensors["roberta.encoder.layer.1.output.dense.bias"][0] += 0.01


def spoil_config(folder):
    with editing_json(folder / "config.json") as config:
        config["hidden_act"] = "gelu_new"


def spoil_tokenizer(folder):
    with editing_json(folder / "tokenizer.json") as tokenizer:
        tokenizer["normalizer"] = {"type": "Lowercase"}


def cover_up(folder, *, evidence):
    """Bring the hashes in line with the edited files, as a forger would."""
    with editing_json(folder / "hubport.json") as manifest:
        manifest["files"] = {name: sha256_of(folder / name) for name in manifest["files"]}
        if evidence:
            read = Evidence.read(path := folder / EVIDENCE_NAME)
            path.write_bytes(Evidence(manifest["files"], read.target, read.recording).to_bytes())
            manifest["attachments"][EVIDENCE_NAME] = sha256_of(path)


def test_a_pull_request_verifies_from_an_empty_cache_and_gets_a_comment(hub, converted, tmp_path):
    pushed = hubport.publish(REPO, converted).pushed
    empty = {"HUBPORT_CACHE": str(tmp_path / "cache"), "HF_HUB_CACHE": str(tmp_path / "hub")}
    command = [sys.executable, "-m", "hubport", "verify", REPO, "--pr=1", "--comment", "--json"]

    run = subprocess.run(command, env=os.environ | empty, capture_output=True, text=True)

    assert json.loads(run.stdout)["verdict"] == "passed", run.stderr
    assert not (tmp_path / "cache/runtimes").exists()
    events = HfApi().get_discussion_details(REPO, 1).events
    comment = [event.content for event in events if event.type == "comment"][-1]
    assert comment.startswith("**Verdict: passed.** This model behaves like its original")
    assert "Compared with the recorded outputs of fairseq" in comment
    assert pushed.commit in comment


def test_a_pull_request_fails_once_main_would_spoil_its_merge(cli, hub, converted):
    hubport.publish(REPO, converted)
    hub.seed(REPO, {"added_tokens.json": "{}"})

    run = cli("verify", REPO, "--pr=1", "--json")

    assert (run.status, list(failures(run))) == (1, ["merge"])
    assert "added_tokens.json" in run.json["error"]["message"]


@pytest.mark.parametrize(
    ("spoil", "said", "also_fails"),
    [
        (spoil_weights, "the weights changed (model.safetensors)", "layer 2"),
        (spoil_config, "the config changed (config.json)", "layer 1"),
        (spoil_tokenizer, "the tokenizer changed (tokenizer.json)", "token ids"),
    ],
)
def test_a_change_is_named_and_no_cover_up_hides_it(cli, folder, spoil, said, also_fails):
    spoil(folder)
    run = cli("verify", folder, "--json")
    assert (run.status, failures(run)["files"]) == (1, said)

    cover_up(folder, evidence=False)
    assert "recorded for another" in failures(cli("verify", folder, "--json"))["evidence"]

    cover_up(folder, evidence=True)
    assert next(iter(failures(cli("verify", folder, "--json")))) == also_fails


def test_an_added_file_that_alters_the_model_is_named(cli, folder):
    (folder / "added_tokens.json").write_text("{}")

    assert "added_tokens.json" in failures(cli("verify", folder, "--json"))["files"]


def test_a_library_that_behaves_differently_is_blamed(cli, folder, monkeypatch):
    with editing_json(folder / "hubport.json") as manifest:
        manifest["tools"]["transformers"] = "5.0.0"
    monkeypatch.setattr(ACT2CLS["gelu"], "forward", ACT2CLS["gelu_new"].forward)

    run = cli("verify", folder, "--json")

    assert run.status == 1
    assert "files" not in failures(run)
    assert "a library changed the behaviour: transformers was 5.0.0" in run.json["error"]["hint"]


@pytest.mark.parametrize(
    "request_for_code",
    [{"auto_map": {"AutoConfig": "code.Config"}}, {"_attn_implementation_internal": "acme/kernel"}],
)
def test_no_code_of_the_repo_runs(cli, folder, tmp_path, request_for_code):
    (folder / "code.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    with editing_json(folder / "config.json") as config:
        config.update(request_for_code)
    cover_up(folder, evidence=True)

    assert list(failures(cli("verify", folder, "--json"))) == ["no code"]
    assert not (tmp_path / "ran").exists()


def test_evidence_that_is_gone_or_pickled_fails(cli, folder):
    with editing_json(folder / "hubport.json") as manifest:
        manifest["attachments"] = {}
    with zipfile.ZipFile(folder / EVIDENCE_NAME) as archive:
        index = archive.read("index.json")
    np.savez(folder / EVIDENCE_NAME, **{"0/inputs/input_ids": np.array([print])})
    with zipfile.ZipFile(folder / EVIDENCE_NAME, "a") as archive:
        archive.writestr("index.json", index)
    assert "allow_pickle" in failures(cli("verify", folder, "--json"))["evidence"]

    (folder / EVIDENCE_NAME).unlink()
    assert cli("verify", folder).status == 1


def test_an_unverified_folder_has_only_its_hashes_checked(cli, example, out):
    cli("convert", example, out, "--no-verify")

    run = cli("verify", out)

    assert run.status == 0
    assert "Verdict: unverified (hashes only: it was never verified)" in run.stdout


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ((ROOT / "docs",), "no hubport.json"),
        ((".", "--comment"), "--pr"),
        ((".", "--part=a"), "--from"),
    ],
)
def test_usage_errors(cli, arguments, said):
    run = cli("verify", *arguments)

    assert run.status == 2
    assert said in run.stderr


@pytest.mark.parametrize("stored", sorted((ROOT / "tests/stored").iterdir()), ids=lambda p: p.name)
def test_every_released_format_opens_whole_and_replays(converted, stored):
    written = json.loads((stored / "hubport.json").read_bytes())
    evidence = Evidence.read(stored / EVIDENCE_NAME)

    assert hubport.Manifest.find(stored).model_dump(mode="json", exclude_unset=True) == written
    assert compare(converted, evidence.target, lambda: evidence.recording).verdict == "passed"
