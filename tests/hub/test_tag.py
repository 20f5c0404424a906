import pytest

from hubport.errors import UsageError
from tests.hub.folders import MODEL, SHARDED
from tests.standin_hub import HangUpError

REPO = "acme/model"


def test_a_pull_request_is_tagged_by_a_rerun_after_its_merge(hub, publish):
    assert publish(tag="v1").tag is None
    assert hub.repo(REPO).tags == {}
    hub.merge(REPO, 1)

    pushed = publish(tag="v1", seconds=2.0)

    assert (pushed.changed, pushed.tag) == (False, "v1")
    assert hub.repo(REPO).tags == {"v1": hub.commits(REPO)[-1]}


def test_a_tag_stays_where_it_is_when_only_the_card_changes(hub, publish):
    first = publish(direct=True, tag="v1")

    second = publish(direct=True, tag="v1", license="mit")

    assert (second.changed, second.tag) == (True, "v1")
    assert hub.repo(REPO).tags["v1"].oid == first.commit


@pytest.mark.parametrize("dry_run", [False, True])
def test_a_tag_on_another_model_stops_the_push_before_the_upload(hub, publish, dry_run):
    publish(direct=True, tag="v1")
    hub.calls.clear()

    with pytest.raises(UsageError, match="on another model"):
        publish(SHARDED, tag="v1", dry_run=dry_run)
    assert "preupload" not in hub.calls


def test_a_tag_that_is_taken_meanwhile_is_reported(hub, publish):
    def take_it(request, proceed):
        hub.repo(REPO).tags["v1"] = hub.commits(REPO)[0]
        return proceed()

    hub.intercept("create_tag", take_it)

    with pytest.raises(UsageError, match="on another model"):
        publish(direct=True, tag="v1")


@pytest.mark.parametrize("applied", [False, True])
def test_a_dropped_request_for_the_tag_is_survived(hub, publish, applied):
    def drop(request, proceed):
        if applied:
            proceed()
        raise HangUpError

    hub.intercept("create_tag", drop)

    pushed = publish(direct=True, tag="v1")

    assert (pushed.changed, pushed.tag, len(hub.commits(REPO))) == (True, "v1", 2)
    assert hub.read(REPO, "config.json", "v1") == MODEL["config.json"]


def test_a_dry_run_tags_nothing(hub, publish):
    publish(direct=True)

    assert publish(tag="v1", dry_run=True).tag is None
    assert hub.repo(REPO).tags == {}


@pytest.mark.parametrize("tag", ["", "main", "v 1", "a..b", "refs/pr/1", "v1.lock"])
def test_a_bad_name_is_refused_before_any_request(hub, publish, tag):
    with pytest.raises(UsageError, match="--tag"):
        publish(tag=tag)
    assert hub.calls == []
