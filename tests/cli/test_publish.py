"""From a checkpoint to a pull request, through the real client and the stand-in Hub."""

import pytest
from transformers import pipeline

from hubport.reference.runtimes import FAIRSEQ
from tests.tampering import editing_json, editing_weights, run_snippet

REPO = "acme/xlmr"


@pytest.fixture
def unverified(cli, example, out):
    cli("convert", example, out, "--no-verify", "--license", "mit")
    return out


def test_a_checkpoint_becomes_one_verified_pull_request(cli, hub, example, tmp_path):
    first = cli("publish", REPO, "--from", example, "--json").json
    again = cli("publish", REPO, "--from", example, "--json").json

    assert (first["verdict"], first["changed"], again["changed"]) == ("passed", True, False)
    assert again["pr_url"] == first["pr_url"] == f"{hub.url}/{REPO}/discussions/1"
    assert len(hub.pull_requests(REPO)) == 1
    fill = pipeline("fill-mask", model=REPO, revision="refs/pr/1")
    assert fill("The capital of Peru is <mask>.")[0]["token_str"] == "Lima"
    assert cli("verify", REPO, "--pr", 1, "--from", example, "--json").json["verdict"] == "passed"

    hub.merge(REPO, 1)
    assert "Paris" in run_snippet(hub.read(REPO, "README.md").decode(), tmp_path)


def test_failed_parity_publishes_nothing(cli, hub, example):
    run = cli("publish", REPO, "--from", example, "--set", "hidden_act=relu", "--allow-unverified")

    assert run.status == 1
    assert not hub.repos


def test_a_bad_token_stops_the_run_before_any_work(cli, hub, example, tmp_path, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", "hf_revoked")
    monkeypatch.setenv("HUBPORT_CACHE", str(tmp_path))

    run = cli("publish", REPO, "--from", example)

    assert run.status == 4
    assert "hf_revoked" not in run.stderr
    assert not FAIRSEQ.is_installed


def test_an_unverified_model_is_published_only_on_request_and_says_so(cli, hub, unverified):
    refused = cli("publish", REPO, "--from", unverified, "--json")
    assert (refused.status, refused.json["verdict"]) == (1, "unverified")
    assert not hub.repos

    run = cli("publish", REPO, "--from", unverified, "--allow-unverified", "--direct", "--json")

    assert (run.json["verdict"], run.json["pr_url"]) == ("unverified", None)
    card = hub.read(REPO, "README.md").decode()
    assert "**Verdict: unverified.**" in card
    assert "license: mit" in card
    assert REPO in card
    assert REPO not in (unverified / "README.md").read_text()


def test_a_dry_run_writes_nothing(cli, hub, unverified):
    run = cli("publish", REPO, "--from", unverified, "--allow-unverified", "--dry-run")

    assert run.status == 0
    assert "add model.safetensors" in run.stdout
    assert not hub.repos


def test_a_hash_that_a_converted_folder_leaves_unchecked_is_told(cli, hub, unverified):
    flags = ("--allow-unverified", "--dry-run", "--sha256", "0" * 64)

    run = cli("publish", REPO, "--from", unverified, *flags)

    assert run.status == 0
    assert "--sha256 is not checked" in run.stderr


def test_a_folder_that_changed_after_conversion_is_refused(cli, hub, unverified):
    with editing_weights(unverified) as tensors:
        tensors["lm_head.bias"][0] += 1

    run = cli("publish", REPO, "--from", unverified, "--allow-unverified")

    assert run.status == 3
    assert "model.safetensors" in run.stderr
    assert not hub.repos


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        ({"verdict": "passed"}, "does not follow"),
        ({"format_version": 2}, "newer hubport"),
        ({"files": {"../secret": "0"}}, "outside the folder"),
    ],
)
def test_an_edited_manifest_is_refused(cli, hub, unverified, edit, cause):
    with editing_json(unverified / "hubport.json") as manifest:
        manifest.update(edit)

    run = cli("publish", REPO, "--from", unverified, "--allow-unverified")

    assert run.status == 3
    assert cause in run.stderr
