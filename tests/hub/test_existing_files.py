import pytest

from hubport.errors import UsageError
from hubport.hub.card_section import read_metadata
from tests.hub.folders import MODEL, SHARDED

REPO = "acme/model"
PR = "refs/pr/1"


def test_the_maintainers_card_and_files_survive(hub, publish):
    text = "# Ours\r\n\r\nTrained with care.  \r\n"
    theirs = {"pytorch_model.bin": "old", "tf_model.h5": "old", "sentencepiece.bpe.model": "old"}
    hub.seed(REPO, {"README.md": f"---\ntags: [ours]\n---\n{text}", "config.json": "{}", **theirs})

    pushed = publish(tags=["roberta"])
    hub.merge(REPO, 1)

    assert (pushed.updated, pushed.deleted) == (("README.md", "config.json"), ())
    assert set(hub.files(REPO)) >= set(theirs)
    card = hub.read(REPO, "README.md").decode()
    assert text in card
    assert read_metadata(card) == {"tags": ["ours", "roberta"], "library_name": "transformers"}
    assert not publish(tags=["roberta"], seconds=2.0).changed


def test_what_the_maintainer_wrote_in_the_pull_request_survives_an_update(hub, publish):
    publish()
    edited = hub.read(REPO, "README.md", PR) + b"\nPlease cite us.\n"
    hub.seed(REPO, {"README.md": edited}, revision=PR)

    publish(SHARDED, seconds=2.0)

    assert hub.read(REPO, "README.md", PR) == edited.replace(b"1.0 s", b"2.0 s")


@pytest.mark.parametrize("direct", [False, True])
@pytest.mark.parametrize(("before", "after"), [(MODEL, SHARDED), (SHARDED, MODEL)])
def test_files_of_an_earlier_publish_go_in_the_same_commit(hub, publish, before, after, direct):
    publish(before, direct=direct)

    pushed = publish(after, direct=direct)

    _, _, commit = hub.commits(REPO, "main" if direct else PR)
    assert set(pushed.deleted) == before.keys() - after.keys()
    assert set(commit.files) == {".gitattributes", "README.md", "hubport.json", *after}


def test_a_file_that_the_maintainer_edited_is_no_longer_ours_to_delete(hub, publish):
    publish(MODEL | {"dict.txt": b"a 1", "merges.txt": b"a b"}, direct=True)
    hub.seed(REPO, {"dict.txt": "a 2"})

    assert publish(direct=True).deleted == ("merges.txt",)
    assert hub.read(REPO, "dict.txt") == b"a 2"


@pytest.mark.parametrize(
    ("files", "name"),
    [
        (SHARDED, "model.safetensors"),
        (SHARDED, "model-00001-of-00003.safetensors"),
        (MODEL, "model.safetensors.index.json"),
        (MODEL, "added_tokens.json"),
        (MODEL, "special_tokens_map.json"),
        (MODEL, "adapter_config.json"),
    ],
)
def test_a_shadowing_file_stops_the_push_unless_it_is_to_be_replaced(hub, publish, files, name):
    hub.seed(REPO, {name: "old", "notes.txt": "keep"})

    for dry_run in (True, False):
        with pytest.raises(UsageError, match=f"{name}.*--replace"):
            publish(files, dry_run=dry_run)
    assert "preupload" not in hub.calls

    assert publish(files, replace=True).deleted == (name,)
    assert name not in hub.files(REPO, PR)
    assert not publish(files).changed


def test_a_shadowing_file_is_noticed_beside_the_same_model(hub, publish):
    publish(direct=True)
    hub.seed(REPO, {"added_tokens.json": "{}"})

    with pytest.raises(UsageError, match="added_tokens"):
        publish()


def test_a_shadowing_file_that_reached_main_later_is_noticed(hub, publish):
    publish(SHARDED)
    hub.seed(REPO, {"notes.txt": "harmless"})
    assert not publish(SHARDED).changed

    hub.seed(REPO, {"model.safetensors": "old"})
    with pytest.raises(UsageError, match=r"model\.safetensors.*--replace"):
        publish(SHARDED)
    assert [pull.status for pull in hub.pull_requests(REPO)] == ["open"]

    publish(SHARDED, replace=True)
    hub.merge(REPO, 2)
    assert "model.safetensors" not in hub.files(REPO)


@pytest.mark.parametrize(("content", "deed"), [('{"edited": true}', "changed"), (None, "deleted")])
def test_a_model_file_that_main_changed_beside_the_pull_request_is_noticed(
    hub, publish, content, deed
):
    publish(direct=True)
    retrained = MODEL | {"model.safetensors": b"\0retrained"}
    publish(retrained)
    hub.seed(REPO, {"config.json": content})

    publish(retrained)

    old, new = hub.pull_requests(REPO)
    assert old.status == "closed"
    assert f"main has {deed} config.json" in new.description
    hub.merge(REPO, 2)
    assert {name: hub.read(REPO, name) for name in retrained} == retrained


def test_main_may_gain_the_very_file_that_the_pull_request_has(hub, publish):
    publish()
    hub.seed(REPO, {"config.json": MODEL["config.json"]})

    assert not publish().changed


def test_a_gitignore_cannot_leave_the_weights_out_silently(hub, publish):
    hub.seed(REPO, {".gitignore": "*.safetensors\n"})

    with pytest.raises(UsageError, match=r"excludes model\.safetensors"):
        publish()
    assert hub.pull_requests(REPO) == []


@pytest.mark.parametrize("manifest", [b"\xff", b"[]", b'{"files": 1, "verdict": "passed"}'])
def test_an_unreadable_manifest_in_the_repo_is_replaced(hub, publish, manifest):
    hub.seed(REPO, {"hubport.json": manifest})

    assert publish().updated == ("hubport.json",)


def test_a_card_in_another_encoding_is_not_mangled(hub, publish):
    hub.seed(REPO, {"README.md": "Modèle".encode("latin-1")})

    with pytest.raises(UsageError, match="not UTF-8"):
        publish()
