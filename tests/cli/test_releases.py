"""`preflight` and `tag`: a release converts what has changed, and tags what is merged."""

import shutil
from pathlib import Path

import pytest
from huggingface_hub import HfApi

from hubport.hashing import sha256_of
from tests.action.github import GITHUB_TOKEN, LAB, TAG, github

ENTRY = (
    "version: 1\nmodels:\n  acme/a: {from: weights, no-verify: true, allow-unverified: true%s}\n"
)


def write_project(more=""):
    Path("hubport.yaml").write_text(ENTRY % more)


@pytest.fixture
def release(cli, hub, example, tmp_path, monkeypatch):
    """Does what the workflow does, and returns the models that it converted."""
    monkeypatch.chdir(tmp_path)
    shutil.copytree(example, "weights")
    write_project()
    monkeypatch.setenv("HUBPORT_RELEASE", "")  # `tag` sets it

    def release(*arguments, merge=True):
        pending = cli("preflight", *arguments, "--json").json["include"]
        for entry in pending:
            run = cli("publish", entry["model"], "--fingerprint", "--json")
            assert run.status == 0, run.stderr
            if merge and run.json["pr_url"]:
                hub.merge(entry["model"], int(run.json["pr_url"].rpartition("/")[2]))
        return [entry["model"] for entry in pending]

    return release


def test_a_model_is_converted_again_only_if_it_is_named(release, hub):
    assert release() == ["acme/a"]
    assert release() == []
    write_project(", device: cpu, runs-on: gpu, direct: true")
    assert release() == []

    assert release("acme/a") == ["acme/a"]
    assert len(hub.pull_requests("acme/a")) == 1


def test_a_change_of_the_options_or_the_files_counts(release, hub):
    release()
    Path("card.md").write_text("# {{ repo }}")
    changes = [
        lambda: write_project(", dtype: float16"),
        lambda: write_project(", license: mit"),
        lambda: write_project(", card: {template: card.md}"),
        lambda: Path("card.md").write_text("# Ours"),
        lambda: Path("weights/dict.txt").write_text(Path("weights/dict.txt").read_text() + "\n"),
        lambda: hub.seed("acme/a", {"config.json": "{}"}),
    ]
    for change in changes:
        change()

        assert (release(), release()) == (["acme/a"], [])


def test_a_model_that_was_published_by_hand_gains_its_fingerprint_once(release, cli, hub):
    cli("publish", "acme/a", "--direct")
    weights = hub.read("acme/a", "model.safetensors")

    assert (release(), release()) == (["acme/a"], [])
    assert hub.read("acme/a", "model.safetensors") == weights
    assert cli("publish", "acme/a", "--json").json["changed"] is False


def test_the_fingerprint_travels_with_the_converted_folder(release, cli):
    cli("convert", "--model", "acme/a", "--fingerprint", "out")
    cli("publish", "acme/a", "--from", "out", "--direct")

    assert release() == []


def test_a_hash_that_was_left_as_it_was_hides_no_new_checkpoint(release, cli):
    archive = Path(shutil.make_archive("weights", "tar", "weights"))
    write_project(f", sha256: {sha256_of(archive)}")
    Path("hubport.yaml").write_text(
        Path("hubport.yaml").read_text().replace("weights", archive.name)
    )
    assert (release(), release()) == (["acme/a"], [])

    archive.write_bytes(archive.read_bytes() + bytes(512))

    assert cli("preflight", "--json").json["models"][0]["state"] == "pending"


@pytest.mark.parametrize(
    "source", [f"release:new.zip#sha256={'0' * 64}", f"gh://{LAB}@v9/new.zip", "release:new.zip"]
)
def test_a_dry_run_skips_what_is_not_released_yet(release, cli, tmp_path, monkeypatch, source):
    Path("hubport.yaml").write_text(f"version: 1\nmodels: {{acme/a: {{from: '{source}'}}}}")
    with github(tmp_path) as variables:
        for name, value in (variables | {"GH_TOKEN": GITHUB_TOKEN, "HUBPORT_RELEASE": TAG}).items():
            monkeypatch.setenv(name, value)

        run = cli("preflight", "--dry-run", "--json")

    assert (run.status, run.json["models"][0]["state"]) == (0, "unreleased")


def test_a_source_that_only_the_converting_runner_has_is_always_converted(release, cli):
    shutil.rmtree("weights")

    [entry] = cli("preflight", "--json").json["include"]

    assert entry["model"] == "acme/a"


def test_a_push_that_is_sure_to_fail_is_left_out_and_holds_back_no_other(release, cli):
    Path("hubport.yaml").write_text(ENTRY % "" + "  strangers/b: {from: weights}")

    run = cli("preflight", "--json")

    assert (run.status, [entry["model"] for entry in run.json["include"]]) == (4, ["acme/a"])
    assert "cannot create" in run.json["models"][1]["error"]["message"]


def test_an_asset_of_no_release_yet_fails_all_but_a_dry_run(release, cli, monkeypatch):
    monkeypatch.delenv("GITHUB_REPOSITORY", raising=False)
    Path("hubport.yaml").write_text("version: 1\nmodels: {acme/a: {from: 'release:a.zip'}}")

    run = cli("preflight", "--dry-run", "--json")

    assert (run.status, run.json["include"]) == (0, [])
    assert run.json["models"][0]["state"] == "unreleased"
    assert cli("preflight").status == 2


def test_a_tag_waits_for_the_merge_and_never_moves(release, cli, hub):
    release(merge=False)
    assert (
        "merge its pull request first"
        in cli("tag", "v1", "--json").json["models"][0]["error"]["hint"]
    )
    hub.merge("acme/a", 1)
    merged = hub.commits("acme/a")[-1].oid

    for _ in range(2):
        assert cli("tag", "v1", "--json").json["models"][0]["commit"] == merged
        hub.seed("acme/a", {"notes.txt": "Later."})

    write_project(", dtype: float16")
    release()
    assert "is on another model" in cli("tag", "v1").stderr
    assert hub.commits("acme/a", "v1")[-1].oid == merged


def test_the_files_own_tag_is_still_given_after_the_merge(release, hub):
    write_project(", tag: v1")

    assert [release() for _ in range(3)] == [["acme/a"], ["acme/a"], []]
    assert list(hub.repo("acme/a").tags) == ["v1"]


def test_a_tag_may_not_have_the_name_of_a_branch(release, cli, hub):
    release()
    HfApi().create_branch("acme/a", branch="v1")

    assert "has a branch named v1" in cli("tag", "v1").stderr
    assert hub.repo("acme/a").tags == {}
