"""Pushes through Xet, the client's default, with the real hf_xet."""

import hashlib
import os
import subprocess
import sys
import threading
import traceback
from contextlib import contextmanager

import numpy as np
import pytest
from huggingface_hub import CommitOperationAdd, HfApi, constants

from hubport.errors import NetworkError
from hubport.hub.push import Pushed
from hubport.progress import Progress
from tests.hub.folders import SHARDED
from tests.standin_hub import HangUpError, refusal, xet_routes

REPO = "acme/model"
PR = "refs/pr/1"
NEEDED = ["xet_token", "xet_upload_xorb", "xet_upload_shard"]
HUBPORT_WITHOUT_BACKOFF = (
    "import time; time.sleep = lambda _: None; from hubport.cli import main; main()"
)

RANDOM = np.random.default_rng(0)
# hf_xet stores each of these in another way: as it is, compressed, and grouped by byte.
NOISE = RANDOM.bytes(300_000)
TEXT = b"".join(b"line %d\n" % number for number in range(30_000))
FLOATS = RANDOM.normal(size=200_000).astype("f2").astype("f4").tobytes() + b"odd"
FILES = SHARDED | {
    "model-00001-of-00002.safetensors": FLOATS,
    "model-00002-of-00002.safetensors": NOISE * 3,
    "sentencepiece.bpe.model": TEXT,
}


@pytest.fixture(autouse=True)
def over_xet_without_backoff(xet_hub, monkeypatch):
    monkeypatch.setattr("time.sleep", lambda _: None)


def contents(hub, revision=PR):
    return {name: hub.read(REPO, name, revision) for name in FILES}


def assert_published_once(hub):
    assert contents(hub) == FILES
    assert (len(hub.pull_requests(REPO)), len(hub.commits(REPO, PR))) == (1, 2)
    assert len(hub.commits(REPO)) == 1


def assert_nothing_published(hub):
    assert (len(hub.commits(REPO)), hub.pull_requests(REPO)) == (1, [])


def server_error(request, proceed):
    return refusal(503, "Busy")


def hang_up(request, proceed):
    raise HangUpError


def lose_reply(request, proceed):
    proceed()
    raise HangUpError


def test_whole_files_arrive_in_one_commit_and_a_rerun_sends_nothing(hub, publish):
    first = publish(FILES)

    assert_published_once(hub)
    assert set(NEEDED) <= set(hub.calls)
    assert "lfs_batch" not in hub.calls

    hub.calls.clear()
    assert publish(FILES, seconds=2.0) == Pushed(False, first.pr_url, first.commit)
    assert not set(NEEDED) & set(hub.calls)


def test_a_direct_push_commits_to_main(hub, publish):
    publish(FILES, direct=True)

    assert contents(hub, "main") == FILES
    assert (len(hub.commits(REPO)), hub.pull_requests(REPO)) == (2, [])


def test_someone_without_write_access_opens_a_pull_request_and_updates_it(
    hub, publish, monkeypatch
):
    hub.seed(REPO)
    monkeypatch.setenv("HF_TOKEN", hub.add_user("bob"))
    publish(FILES | {"model-00001-of-00002.safetensors": FLOATS[:-1000]})
    stored = sum(xorb.stat().st_size for xorb in hub.state.storage.glob("*.xorb"))

    publish(FILES)

    assert contents(hub) == FILES
    assert (len(hub.pull_requests(REPO)), len(hub.commits(REPO, PR))) == (1, 3)
    added = sum(xorb.stat().st_size for xorb in hub.state.storage.glob("*.xorb")) - stored
    assert 0 < added < len(FLOATS) / 4


def test_progress_counts_each_byte_once(hub, publish):
    counts, totals = [], []

    class Counting(Progress):
        @contextmanager
        def step(self, title, total_bytes=None):
            totals.append(total_bytes or 0)
            yield counts.append

    publish(FILES, progress=Counting())

    assert sum(counts) == sum(totals) > sum(map(len, FILES.values()))


@pytest.mark.parametrize("fault", [server_error, hang_up, lose_reply])
def test_a_passing_fault_at_every_step_is_survived(hub, publish, fault):
    for route in [*NEEDED, "xet_find_chunk"]:
        hub.intercept(route, fault, times=2)

    publish(FILES)

    assert_published_once(hub)
    assert all(hub.calls.count(route) > 2 for route in NEEDED)


@pytest.mark.parametrize("route", NEEDED)
@pytest.mark.parametrize("fault", [server_error, hang_up])
def test_a_lasting_fault_publishes_nothing_and_names_no_token(hub, publish, route, fault):
    hub.intercept(route, fault, times=1000)

    with pytest.raises(NetworkError, match=f"could not publish to {REPO}") as raised:
        publish(FILES)

    assert_nothing_published(hub)
    told = "".join(traceback.format_exception(raised.value))
    assert not [token for token in tokens(hub) if token in told]


@pytest.mark.parametrize("direct", [False, True])
@pytest.mark.parametrize(
    ("status", "reason", "hint"),
    [
        (403, "Your token lacks the right to write", "the token's permissions"),
        (403, "Private repository storage limit reached", "upgrade their plan"),
        (401, "The token was revoked", "hf auth login"),
    ],
)
def test_a_refused_xet_token_fails_at_once_with_the_hubs_reason(
    hub, publish, waits, direct, status, reason, hint
):
    asked = []

    def refuse(request, proceed):
        asked.append((request.path, request.flag("create_pr"), request.token))
        return refusal(status, reason)

    hub.intercept("xet_token", refuse, times=100)

    with pytest.raises(NetworkError, match=f"the Hub answered {status}, {reason}") as raised:
        publish(FILES, direct=direct)

    assert hint in raised.value.hint
    assert waits == []
    assert asked == [asked[0]] * 2, "hf_xet's request, and the same once more for its reason"
    assert_nothing_published(hub)


def test_a_token_that_is_revoked_during_the_upload_fails_at_once(hub, publish, waits, monkeypatch):
    def grant_and_revoke(request, proceed):
        granted = proceed()
        del hub.state.users[hub.token]
        return granted

    monkeypatch.setattr(xet_routes, "TOKEN_SECONDS", 0)  # so that hf_xet must renew its own
    hub.intercept("xet_token", grant_and_revoke)

    with pytest.raises(NetworkError, match="the Hub answered 401, Invalid credentials"):
        publish(FILES)

    assert waits == []
    assert_nothing_published(hub)


@pytest.mark.parametrize("route", ["xet_upload_xorb", "xet_upload_shard"])
def test_an_upload_that_the_store_forbids_is_not_repeated(hub, publish, waits, monkeypatch, route):
    hub.intercept(route, lambda request, proceed: refusal(403, "Wrong scope"), times=100)

    with pytest.raises(NetworkError, match="Xet store answered 403") as raised:
        publish(FILES)

    assert waits == []
    assert "HF_HUB_DISABLE_XET=1" in raised.value.hint
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_XET", True)
    publish(FILES)
    assert_published_once(hub)


@pytest.mark.parametrize(("route", "status"), [("xet_token", 403), ("xet_upload_shard", 401)])
def test_a_refusal_that_a_new_token_ends_is_survived(hub, publish, route, status):
    hub.intercept(route, lambda request, proceed: refusal(status, "Expired"))

    publish(FILES)

    assert_published_once(hub)


@pytest.mark.parametrize("route", NEEDED)
def test_a_stalled_request_is_given_up_and_sent_again(hub, publish, monkeypatch, route):
    monkeypatch.setenv("HF_XET_CLIENT_READ_TIMEOUT", "500ms")
    sent_again = threading.Event()

    def stall(request, proceed):
        if not sent_again.wait(30):
            return refusal(400, "The client never gave up")
        raise HangUpError

    def answer(request, proceed):
        sent_again.set()
        return proceed()

    hub.intercept(route, stall)
    hub.intercept(route, answer)

    publish(FILES)

    assert sent_again.is_set()
    assert_published_once(hub)


def test_the_command_exits_with_4_logs_no_token_and_recovers(hub, cli, example, out):
    cli("convert", example, out, "--no-verify")
    command = ["publish", REPO, "--from", out, "--allow-unverified", "--json"]
    recovered = threading.Event()

    def fail_for_now(request, proceed):
        return proceed() if recovered.is_set() else refusal(400, "Bad shard")

    hub.intercept("xet_token", server_error)
    hub.intercept("xet_upload_xorb", hang_up)
    hub.intercept("xet_upload_shard", fail_for_now, times=100)

    # hf_xet opens its log when it is imported, so this takes a new process.
    run = subprocess.run(
        [sys.executable, "-c", HUBPORT_WITHOUT_BACKOFF, *command],
        env=os.environ | {"RUST_LOG": "debug"},
        capture_output=True,
        text=True,
    )

    assert run.returncode == 4, run.stderr
    assert "Traceback" not in run.stderr
    assert_nothing_published(hub)
    logged = "".join(log.read_text() for log in (hub.home / "xet/logs").iterdir())
    assert "upload_shard" in logged
    assert not [token for token in tokens(hub) if token in run.stdout + run.stderr + logged]

    recovered.set()
    assert [cli(*command).json["changed"] for _ in range(2)] == [True, False]
    assert hub.read(REPO, "model.safetensors", PR) == (out / "model.safetensors").read_bytes()
    assert (len(hub.pull_requests(REPO)), len(hub.commits(REPO, PR))) == (1, 2)


def test_the_standin_refuses_a_file_that_does_not_match_its_hash(hub):
    hub.seed(REPO)
    addition = CommitOperationAdd("model.safetensors", NOISE)
    addition.upload_info.sha256 = hashlib.sha256(TEXT).digest()

    with pytest.raises(ConnectionError, match="400"):
        HfApi().preupload_lfs_files(REPO, [addition])

    assert not hub.repo(REPO).lfs_objects


def tokens(hub):
    return [hub.token, *(path.stem for path in hub.state.storage.glob("*.token"))]
