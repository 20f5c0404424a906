import threading
import traceback

import httpx2
import pytest

from hubport.errors import NetworkError
from hubport.hub import client
from hubport.progress import Progress
from tests.hub.folders import MODEL, SHARDED
from tests.standin_hub import HangUpError, Reply, refusal

REPO = "acme/model"
PR = "refs/pr/1"
FIRST_PUSH = [
    *("whoami", "model_info", "validate_yaml", "create_repo", "preupload"),
    *("lfs_batch", "lfs_upload", "lfs_verify", "commit"),
]
# A second attempt finds the file stored, and has nothing to verify.
INDISPENSABLE = [route for route in FIRST_PUSH if route != "lfs_verify"]
AFTER_THE_COMMIT = ["discussion", "list_discussions", "edit_comment"]
MORE_THAN_THE_CLIENT_RETRIES = 7


def assert_one_whole_pull_request(hub, files=MODEL):
    (pull,) = (pull for pull in hub.pull_requests(REPO) if pull.status == "open")
    assert {name: hub.read(REPO, name, pull.ref) for name in files} == files
    return pull


def lose_reply(request, proceed):
    proceed()
    raise HangUpError


def meanwhile(hub, files, revision="main"):
    def commit_first(request, proceed):
        hub.seed(REPO, files, revision=revision)
        return proceed()

    hub.intercept("commit", commit_first)


def server_error(request, proceed):
    return Reply(b"<html>Oops</html>", 500, {"Content-Type": "text/html"})


def hang_up(request, proceed):
    raise HangUpError


def login_page(request, proceed):
    return Reply(b"<html>Sign in to this network</html>")


@pytest.mark.parametrize(
    ("route", "fault"),
    [(route, fault) for route in INDISPENSABLE for fault in (server_error, hang_up)]
    + [("whoami", login_page), ("commit", login_page)],
)
def test_a_lasting_fault_is_a_network_error_and_publishes_nothing(hub, publish, route, fault):
    hub.intercept(route, fault, times=100)

    with pytest.raises(NetworkError, match=f"could not publish to {REPO}") as raised:
        publish()

    assert raised.value.hint
    assert all(len(hub.commits(repo)) == 1 and not hub.pull_requests(repo) for repo in hub.repos)


@pytest.mark.parametrize("route", FIRST_PUSH + AFTER_THE_COMMIT)
@pytest.mark.parametrize("fault", [server_error, hang_up, lose_reply])
def test_a_passing_fault_at_any_call_is_survived(hub, publish, route, fault):
    retried_by_the_client = route == "preupload" or route.startswith("lfs")
    hub.intercept(route, fault, times=MORE_THAN_THE_CLIENT_RETRIES if retried_by_the_client else 2)

    pushed = publish(description=lambda proposal: f"Number {proposal.number}.")

    assert assert_one_whole_pull_request(hub).description.startswith("Number 1.")
    _, commit = hub.commits(REPO, PR)
    assert (pushed.changed, pushed.created_repo, pushed.commit) == (True, True, commit.oid)
    assert "model.safetensors" in pushed.added
    assert len(hub.pull_requests(REPO)) == 1


@pytest.mark.parametrize("route", ["resolve", "commit", "rename_discussion", "edit_comment"])
@pytest.mark.parametrize("fault", [server_error, lose_reply])
def test_a_passing_fault_while_updating_is_survived(hub, publish, route, fault):
    publish()
    hub.intercept(route, fault)

    assert publish(SHARDED, title="Shard it", description="Now in shards.").changed

    pull = assert_one_whole_pull_request(hub, SHARDED)
    assert (pull.title, pull.description[:14]) == ("Shard it", "Now in shards.")
    assert len(hub.commits(REPO, PR)) == 3


def test_a_direct_commit_whose_reply_is_lost_is_made_once(hub, publish):
    hub.intercept("commit", lose_reply)

    pushed = publish(direct=True)

    _, commit = hub.commits(REPO)
    assert (pushed.changed, pushed.commit) == (True, commit.oid)


@pytest.mark.parametrize("route", ["whoami", "commit", "lfs_batch"])
@pytest.mark.parametrize(
    "headers", [{"RateLimit": '"api";r=0;t=200'}, {"Retry-After": "200"}], ids=list
)
def test_a_rate_limit_is_waited_out(hub, publish, waits, route, headers):
    hub.intercept(route, lambda *_: refusal(429, "Slow down", headers=headers))

    publish()

    assert waits in ([200], [201])
    assert_one_whole_pull_request(hub)


def test_a_rate_limit_of_an_hour_is_reported_and_not_waited_out(hub, publish, waits):
    hub.intercept("commit", lambda *_: refusal(429, "Slow down", headers={"Retry-After": "3600"}))

    with pytest.raises(NetworkError, match="pause of 3600 s"):
        publish()
    assert waits == []


def test_a_refusal_is_not_tried_again(hub, publish):
    hub.intercept("commit", lambda *_: refusal(403, "No"))

    with pytest.raises(NetworkError, match="403"):
        publish()
    assert hub.calls.count("commit") == 1


def test_a_second_attempt_does_not_upload_the_weights_again(hub, publish):
    hub.intercept("commit", server_error)

    publish()

    assert (hub.calls.count("commit"), hub.calls.count("lfs_upload")) == (2, 1)


@pytest.fixture
def stall(monkeypatch):
    released = threading.Event()

    def stall(request, proceed):
        released.wait()
        raise HangUpError

    monkeypatch.setattr(client, "TIMEOUT", httpx2.Timeout(0.5))
    yield stall
    released.set()


@pytest.mark.parametrize("route", ["model_info", "lfs_upload", "commit"])
def test_a_stalled_server_is_given_up_on_and_asked_again(hub, publish, stall, route):
    hub.intercept(route, stall)

    publish()

    assert_one_whole_pull_request(hub)


def test_a_commit_that_lands_after_its_timeout_leaves_one_open_pull_request(hub, publish, stall):
    next_attempt, landed = threading.Event(), threading.Event()

    def land_late(request, proceed):
        next_attempt.wait()
        proceed()
        landed.set()
        raise HangUpError

    def come_second(request, proceed):
        next_attempt.set()
        landed.wait()
        return proceed()

    hub.intercept("commit", land_late)
    hub.intercept("commit", come_second)

    pushed = publish()

    assert [pull.status for pull in hub.pull_requests(REPO)] == ["open", "closed"]
    assert pushed.pr_url.endswith("/discussions/1")
    assert pushed.commit == hub.commits(REPO, PR)[-1].oid


def test_an_upload_that_is_cut_off_arrives_whole(hub, publish):
    def cut_off(request, proceed):
        next(request.chunks())
        raise HangUpError

    weights = bytes(range(256)) * 10_000
    hub.intercept("lfs_upload", cut_off)

    publish(MODEL | {"model.safetensors": weights})

    assert hub.read(REPO, "model.safetensors", PR) == weights


def test_a_rerun_brings_a_description_that_was_left_behind_up_to_date(hub, publish):
    publish()
    hub.intercept("edit_comment", server_error, times=5)
    with pytest.raises(NetworkError):
        publish(SHARDED, description="Now in shards.")

    assert not publish(SHARDED, description="Now in shards.").changed
    assert hub.pull_requests(REPO)[0].description.startswith("Now in shards.")


@pytest.mark.parametrize("status", [401, 403, 404])
def test_a_token_that_may_not_edit_still_opens_a_pull_request(hub, publish, progress, status):
    hub.intercept("edit_comment", lambda *_: refusal(status, "No"))

    assert publish(progress=progress).changed

    assert len(assert_one_whole_pull_request(hub).comments) == 1
    assert "refused to edit the description" in progress.notices[0]


def test_a_description_that_may_not_be_edited_is_corrected_once_by_a_comment(hub, publish):
    publish()
    for route in ("rename_discussion", "edit_comment"):
        hub.intercept(route, lambda *_: refusal(403, "No"), times=9)

    sharded, _ = (publish(SHARDED, title="Shard it", description="In shards.") for _ in range(2))
    reverted = publish(description="Whole again.")

    _, first, second = (comment.text for comment in assert_one_whole_pull_request(hub).comments)
    assert sharded.commit[:7] in first
    assert "In shards." in first
    assert reverted.commit[:7] in second
    assert "Whole again." in second


def test_a_description_that_stays_false_is_told(hub, publish, progress):
    publish()
    for route in ("edit_comment", "add_comment"):
        hub.intercept(route, lambda *_: refusal(403, "No"))

    assert publish(SHARDED, progress=progress).changed

    assert "describes an earlier model" in progress.notices[0]


@pytest.mark.parametrize("revision", ["main", PR])
def test_a_concurrent_commit_is_built_upon(hub, publish, revision):
    publish(SHARDED, direct=revision == "main")
    card = hub.read(REPO, "README.md", revision) + b"Just written."
    meanwhile(hub, {"README.md": card, "notes.txt": "Mine."}, revision)

    publish(direct=revision == "main", seconds=2.0)

    assert hub.read(REPO, "README.md", revision) == card.replace(b"1.0 s", b"2.0 s")
    assert hub.read(REPO, "notes.txt", revision) == b"Mine."
    assert hub.read(REPO, "model.safetensors", revision) == MODEL["model.safetensors"]


@pytest.mark.parametrize(
    ("name", "content"), [("config.json", "{}"), ("README.md", "---\nlicense: other\n---\n")]
)
@pytest.mark.parametrize("revision", ["main", PR])
def test_a_concurrent_commit_is_never_overwritten(hub, publish, revision, name, content):
    publish(SHARDED, direct=revision == "main")
    meanwhile(hub, {name: content}, revision)

    with pytest.raises(NetworkError, match=f"someone else committed.*{name}"):
        publish(direct=revision == "main", license="mit")
    assert hub.commits(REPO, revision)[-1].author == "maintainer"


def test_a_token_that_the_server_echoes_is_not_shown(hub, publish):
    shown, progress = [], Progress()
    progress.notice = shown.append
    hub.intercept("commit", lambda request, _: refusal(503, f"{request.token} may not"), times=9)

    with pytest.raises(NetworkError, match="may not") as raised:
        publish(progress=progress)

    assert "trying again" in shown[0]
    assert hub.token not in "".join(shown + traceback.format_exception(raised.value))


@pytest.mark.parametrize("token", ["secret\0part", "secret-pärt"])
def test_a_token_that_cannot_be_sent_is_not_shown(hub, publish, monkeypatch, token):
    monkeypatch.delenv("HF_TOKEN")
    hub.home.mkdir(exist_ok=True)
    (hub.home / "token").write_text(token)

    with pytest.raises(NetworkError) as raised:
        publish()

    assert "secret" not in str(raised.value)
