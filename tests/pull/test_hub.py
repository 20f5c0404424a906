import json

import pytest

from hubport import inspect
from hubport.errors import NetworkError, SourceError
from hubport.pull import pull
from tests.pull.servers import files_of, sha256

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
