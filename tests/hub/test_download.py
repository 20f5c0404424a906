from types import SimpleNamespace

import pytest
from huggingface_hub import constants

from hubport import cache
from hubport.errors import NetworkError, UsageError
from hubport.hub.client import WAITS_SECONDS
from hubport.hub.download import download_model, download_vocabulary, find_original, source_files
from hubport.pull.hub import pull_from_hub
from tests.hub.folders import MODEL, SHARDED
from tests.standin_hub import refusal

REPO = "acme/model"


def names_in(folder):
    return {path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file()}


def test_a_pull_request_comes_without_pickles_code_or_other_weights(hub, publish):
    unwanted = ["pytorch_model.bin", "model.pt", "tf_model.h5", "flax_model.msgpack", "modeling.py"]
    hub.seed(REPO, dict.fromkeys(unwanted, "unwanted"), private=True)
    files = MODEL | {"1_Dense/model.safetensors": b"\0dense", "sentencepiece.bpe.model": b"\0"}
    publish(files)

    folder = download_model(REPO, pr=1)

    assert names_in(folder) == {*files, "README.md", "hubport.json"}
    assert {name: (folder / name).read_bytes() for name in files} == files


def test_main_is_the_default_and_a_commit_can_be_named(hub, publish):
    first = publish(direct=True)
    publish(SHARDED, direct=True)

    assert "model.safetensors" not in names_in(download_model(REPO))
    assert "model.safetensors" in names_in(download_model(REPO, revision=first.commit))


def test_what_the_disk_cannot_hold_is_refused_unless_it_is_cached(hub, publish, monkeypatch):
    publish(direct=True)
    folder = download_model(REPO)
    publish(SHARDED)
    monkeypatch.setattr(
        cache, "shutil", SimpleNamespace(disk_usage=lambda _: SimpleNamespace(free=1))
    )

    assert download_model(REPO) == folder
    with pytest.raises(
        UsageError, match=r"downloading acme/model at refs/pr/1 needs about 0\.00 GB"
    ):
        download_model(REPO, pr=1)
    assert list(folder.parent.iterdir()) == [folder]


def test_offline_mode_uses_the_cache(hub, publish, monkeypatch):
    publish()
    folder = download_model(REPO, pr=1)
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)

    assert download_model(REPO, pr=1) == folder
    with pytest.raises(NetworkError, match="HF_HUB_OFFLINE"):
        download_model(REPO)


def test_an_outdated_snapshot_never_stands_in_for_a_failed_download(hub, publish):
    publish()
    download_model(REPO, pr=1)
    publish(SHARDED)
    for _ in range(len(WAITS_SECONDS) + 1):
        hub.intercept("model_info", lambda _, proceed: proceed())
        hub.intercept("model_info", lambda *_: refusal(500, "Oops"))

    with pytest.raises(NetworkError, match="newest commit"):
        download_model(REPO, pr=1)


@pytest.mark.parametrize(("repo", "pr"), [("acme/missing", None), (REPO, 7)])
def test_what_does_not_exist_is_a_network_error(hub, repo, pr):
    hub.seed(REPO)

    with pytest.raises(NetworkError, match=f"could not download {repo}.*404"):
        download_model(repo, pr=pr)


def test_a_revision_and_a_pull_request_exclude_each_other(hub):
    with pytest.raises(UsageError, match="only one"):
        download_model(REPO, revision="main", pr=1)


def test_a_repos_own_checkpoint_is_found_without_what_hubport_made_of_it(hub, publish):
    publish(direct=True)
    with pytest.raises(UsageError, match="holds no checkpoint"):
        find_original(REPO, replace=False)

    hub.seed(REPO, dict.fromkeys(["model.pt", "dict.txt", "optimizer.pt", "train.py"], "theirs"))

    assert find_original(REPO, replace=False)[1] == ["dict.txt", "model.pt"]


@pytest.mark.parametrize("status", [429, 503])
@pytest.mark.parametrize(
    "find_dictionary",
    [
        lambda: "dict.txt" in find_original(REPO, replace=False)[1],
        lambda: "dict.txt" in names_in(download_model(REPO)),
        lambda: "dict.txt" in names_in(pull_from_hub(f"hf://{REPO}")[0]),
    ],
)
def test_a_passing_fault_is_waited_out(hub, waits, monkeypatch, tmp_path, find_dictionary, status):
    monkeypatch.setenv("HUBPORT_CACHE", str(tmp_path))
    hub.seed(REPO, dict.fromkeys(["model.pt", "dict.txt"], "theirs"))
    hub.intercept("model_info", lambda *_: refusal(status, "Busy", headers={"Retry-After": "2"}))

    assert find_dictionary()
    assert waits == [2]


def test_a_part_of_the_newest_snapshot_does_not_stand_in_for_the_whole(hub, publish):
    publish(direct=True)
    download_vocabulary(REPO)
    hub.intercept("model_info", lambda _, proceed: proceed())
    hub.intercept("model_info", lambda *_: refusal(500, "Oops"))

    assert "model.safetensors" in names_in(download_model(REPO))


def test_bpe_codes_come_under_each_of_their_names(hub):
    codes = ["code", "codes", "codes.de", "code_en", "bpecodes.en", "bpe.32000", "wmt.codes-de"]
    others = ["code.py", "source_code.tar.gz", "decode_results/scores.csv"]
    hub.seed(REPO, dict.fromkeys(codes + others, "theirs"))
    below = [f"data/{name}" for name in codes]

    assert source_files([*codes, *below, *others]) == sorted(codes + below)
    assert names_in(download_vocabulary(REPO)) == set(codes)
