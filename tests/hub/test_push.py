from contextlib import contextmanager

import pytest
from huggingface_hub import CommitOperationAdd, HfApi, lfs

from hubport.errors import UsageError
from hubport.hub.push import Pushed, push
from hubport.progress import Progress
from hubport.recipe import Delivery
from tests.hub.folders import MODEL, SHARDED, write_folder

REPO = "acme/model"
PR = "refs/pr/1"
EVERYTHING = ("README.md", "config.json", "hubport.json", "model.safetensors", "tokenizer.json")
RETRAINED = MODEL | {"model.safetensors": b"\0better!"}
READS = {"whoami", "model_info", "auth_check", "resolve", "list_discussions", "discussion"}


def test_a_first_push_creates_the_repo_and_a_pull_request_of_one_commit(hub, publish):
    pushed = publish()

    _, commit = hub.commits(REPO, PR)
    url = f"{hub.url}/{REPO}/discussions/1"
    assert pushed == Pushed(True, url, commit.oid, added=EVERYTHING, created_repo=True)
    assert {name: hub.read(REPO, name, PR) for name in MODEL} == MODEL
    assert list(hub.files(REPO)) == [".gitattributes"]
    (pull,) = hub.pull_requests(REPO)
    assert pull.title == "Add the model"
    assert pull.description.startswith("It passed.")
    assert not hub.repo(REPO).private


def test_direct_commits_to_main_of_a_new_private_repo(hub, publish):
    pushed = publish(direct=True, private=True)

    assert (pushed.pr_url, pushed.commit) == (None, hub.commits(REPO)[1].oid)
    assert hub.pull_requests(REPO) == []
    assert hub.repo(REPO).private
    assert not publish(direct=True, private=True).changed


def test_only_the_listed_files_are_uploaded(hub, tmp_path):
    write_folder(tmp_path, MODEL | {"1_Dense/config.json": b"{}"})
    (tmp_path / "notes.txt").write_text("private")

    push(tmp_path, REPO, Delivery(), title="Add", describe=lambda _: "")

    assert set(hub.files(REPO, PR)) == {".gitattributes", "1_Dense/config.json", *EVERYTHING}
    assert hub.read(REPO, "README.md", PR) == (tmp_path / "README.md").read_bytes()


@pytest.mark.parametrize("part_bytes", [100_000, 1 << 20], ids=["multipart", "whole"])
def test_weights_are_not_hashed_again_and_every_byte_is_counted(
    hub, publish, monkeypatch, part_bytes
):
    class Counting(Progress):
        total = done = 0

        @contextmanager
        def step(self, title, total_bytes=None):
            self.total += total_bytes or 0
            yield lambda count: setattr(self, "done", self.done + count)

    monkeypatch.setattr(lfs, "sha_fileobj", lambda _: pytest.fail("hashed again"))
    hub.state.multipart_bytes = part_bytes
    weights, progress = bytes(range(256)) * 1000, Counting()

    publish(MODEL | {"model.safetensors": weights}, progress=progress)

    assert hub.read(REPO, "model.safetensors", PR) == weights
    assert hub.calls.count("lfs_upload_part") == (3 if part_bytes < len(weights) else 0)
    assert progress.done == progress.total > len(weights)


def test_the_same_model_again_writes_nothing_though_timings_differ(hub, publish):
    first = publish()
    hub.calls.clear()

    second = publish(seconds=2.0, description="It passed, more slowly.")

    assert second == Pushed(False, first.pr_url, first.commit)
    assert set(hub.calls) <= READS


@pytest.mark.parametrize(
    ("difference", "updated"),
    [
        ({"files": RETRAINED}, ("hubport.json", "model.safetensors")),
        ({"verdict": "unverified"}, ("hubport.json",)),
        ({"license": "mit"}, ("README.md",)),
        ({"template": "{{ usage }}", "seconds": 2.0}, ("README.md", "hubport.json")),
    ],
)
def test_a_different_model_updates_the_open_pull_request(hub, publish, difference, updated):
    first = publish()

    second = publish(title="Update", description="Now different.", **difference)

    _, _, commit = hub.commits(REPO, PR)
    assert second == Pushed(True, first.pr_url, commit.oid, updated=updated)
    (pull,) = hub.pull_requests(REPO)
    assert pull.title == "Update"
    assert pull.description.startswith("Now different.")
    assert not publish(**difference).changed


def test_nothing_happens_once_main_has_the_model(hub, publish):
    publish()
    hub.merge(REPO, 1)
    hub.calls.clear()

    assert publish(seconds=2.0) == Pushed(False, None, hub.commits(REPO)[-1].oid)
    assert set(hub.calls) <= READS


@pytest.mark.parametrize("name", MODEL)
@pytest.mark.parametrize("damage", [bytes.upper, lambda _: None], ids=["edited", "deleted"])
def test_the_files_count_and_not_what_the_manifest_says(hub, publish, name, damage):
    publish(direct=True)
    hub.seed(REPO, {name: damage(MODEL[name])})

    pushed = publish(direct=True)

    assert pushed.added + pushed.updated == (name,)
    assert hub.read(REPO, name) == MODEL[name]


def test_a_closed_pull_request_is_not_reused(hub, publish):
    publish()
    hub.close(REPO, 1)

    assert publish().pr_url.endswith("/discussions/2")


def test_an_outsider_opens_and_updates_a_pull_request_of_their_own(hub, publish, monkeypatch):
    publish()
    monkeypatch.setenv("HF_TOKEN", hub.add_user("bob"))

    assert publish().pr_url.endswith("/discussions/2")
    assert publish(RETRAINED).pr_url.endswith("/discussions/2")
    assert [len(hub.commits(REPO, pull.ref)) for pull in hub.pull_requests(REPO)] == [2, 3]


def test_the_users_own_pull_request_without_the_marker_is_left_alone(hub, publish):
    hub.seed(REPO)
    notes = CommitOperationAdd("notes.txt", b"notes")
    HfApi().create_commit(REPO, [notes], commit_message="Add the model", create_pr=True)

    assert publish().pr_url.endswith("/discussions/2")
    assert set(hub.files(REPO, PR)) == {".gitattributes", "notes.txt"}


def test_a_dry_run_says_what_the_push_then_does(hub, publish):
    publish(SHARDED, direct=True)
    hub.calls.clear()

    planned = publish(dry_run=True)

    assert set(hub.calls) <= {*READS, "validate_yaml"}
    assert (planned.changed, planned.pr_url, planned.commit) == (True, None, None)
    done = publish()
    assert planned.added == done.added == ("model.safetensors",)
    assert (planned.updated, planned.deleted) == (done.updated, done.deleted)


@pytest.mark.parametrize("exists", [False, True])
def test_a_dry_run_needs_no_token(hub, publish, monkeypatch, exists):
    monkeypatch.delenv("HF_TOKEN")
    if exists:
        hub.seed(REPO)

    planned = publish(dry_run=True)

    assert planned == Pushed(True, None, None, added=EVERYTHING, created_repo=not exists)
    assert hub.calls == ["model_info", "validate_yaml"]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("config.json", "{}", "has changed since"),
        ("hubport.json", "[]", "is damaged"),
        ("hubport.json", '{"verdict": "passed", "files": {"../x": ""}}', "no model file"),
        ("hubport.json", '{"verdict": "passed", "files": {"gone": ""}}', "No such file"),
    ],
)
def test_a_damaged_folder_is_refused_before_any_request(hub, tmp_path, name, content, message):
    (write_folder(tmp_path, MODEL) / name).write_text(content)

    with pytest.raises(UsageError, match=message):
        push(tmp_path, REPO, Delivery(), title="Add", describe=lambda _: "")
    assert hub.calls == []


@pytest.mark.parametrize("dry_run", [False, True])
def test_invalid_metadata_is_refused_before_the_repo_is_created(hub, publish, dry_run):
    with pytest.raises(UsageError, match='"license" must be one of'):
        publish(license="Apache 2", dry_run=dry_run)
    assert hub.repos == []
