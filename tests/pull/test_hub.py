import json

import pytest

from hubport import inspect
from hubport.errors import NetworkError, SourceError, UsageError
from hubport.progress import SILENT
from hubport.pull import pull
from hubport.pull.hub import blobs_at
from tests.pull.servers import files_of, sha256
from tests.standin_hub.dataset_routes import serve_datasets

REPO = "acme/original"


def test_a_revision_is_recorded_as_its_commit(cli, hub, example, out):
    hub.seed(REPO, files_of(example), private=True)
    commit = hub.commits(REPO)[-1].oid

    assert cli("convert", f"hf://{REPO}@main", out, "--no-verify").status == 0
    pulled = json.loads((out / "hubport.json").read_text())["pulled"]
    assert pulled["location"] == f"hf://{REPO}@{commit}"

    hub.seed(REPO, {"dict.txt": "changed"})
    assert files_of(pull(pulled["location"]).path) == files_of(example)


@pytest.mark.parametrize("path", ["base", "base/model.pt", "packed.tar.gz"])
def test_a_path_fetches_only_what_it_needs(hub, example, release, path):
    others = {"large/model.pt": "another", "packed.tar.gz": release, "base/train.py": "code"}
    hub.seed(REPO, files_of(example, "base/") | others)

    assert inspect(f"hf://{REPO}/{path}") == inspect(example)
    assert not [*hub.home.rglob("large"), *hub.home.rglob("train.py")]


@pytest.mark.parametrize(("written", "kind"), [("", ""), ("models/", ""), ("datasets/",) * 2])
def test_a_dataset_is_not_the_model_of_the_same_name(hub, monkeypatch, written, kind):
    serve_datasets(monkeypatch)
    for repo in (REPO, f"datasets/{REPO}"):
        hub.seed(repo, {"base/model.pt": f"weights of {repo}", "base/dict.txt": repo})
    repo, commit = kind + REPO, hub.commits(kind + REPO)[-1]

    pulled = pull(f"hf://{written}{REPO}/base")

    assert (pulled.path / "model.pt").read_text() == f"weights of {repo}"
    assert pulled.location == f"hf://{repo}@{commit.oid}/base"
    assert pull(pulled.location) == pulled
    assert blobs_at(pulled.location, SILENT)["dict.txt"] == commit.files["base/dict.txt"].blob_id


@pytest.mark.parametrize(
    ("place", "cause", "command"),
    [
        ("spaces/a/b@v1/c.pt", "in a space", "hf download a/b --repo-type space --revision v1"),
        ("kernels/a/b/c.pt", "in a kernel", "hf download a/b --repo-type kernel"),
        ("buckets/a/b/c.pt", "in a bucket", "hf buckets sync hf://buckets/a/b FOLDER"),
    ],
)
def test_other_kinds_of_repo_are_refused_by_name(hub, place, cause, command):
    with pytest.raises(UsageError, match=cause) as raised:
        pull(f"hf://{place}")

    assert command in raised.value.hint
    assert "FOLDER/c.pt" in raised.value.hint
    assert hub.calls == []


@pytest.mark.parametrize("place", ["acme", "datasets/acme", "dataset/acme/a", "acme/a b", "a/b@"])
def test_a_location_that_names_no_repo_is_refused(hub, place):
    with pytest.raises(UsageError, match="does not read as"):
        pull(f"hf://{place}")


def test_says_what_is_wrong(hub):
    hub.seed(REPO, {"model.pt": b"weights"})

    with pytest.raises(SourceError, match="holds no checkpoint"):
        pull(f"hf://{REPO}/typo.pt")
    with pytest.raises(NetworkError, match="404"):
        pull(f"hf://{REPO}@typo")
    with pytest.raises(SourceError, match=sha256(b"weights")):
        pull(f"hf://{REPO}/model.pt", sha256="0" * 64)


@pytest.mark.parametrize("path", ["", "/model.safetensors", "/tf_model.h5"])
def test_an_earlier_conversion_comes_with_its_manifest(hub, path):
    hub.seed(REPO, dict.fromkeys(["hubport.json", "model.safetensors", "tf_model.h5"], b"{}"))

    pulled = pull(f"hf://{REPO}{path}").path

    assert ((pulled.parent if path else pulled) / "hubport.json").is_file()
