"""Release assets that another job is still uploading."""

from functools import partial

import pytest

from hubport.errors import NetworkError, SourceError, UsageError
from hubport.progress import Progress
from hubport.pull import pull
from tests.pull.servers import files_of, sha256, tar_of

ASSET = "gh://acme/lab@v1/m.pt"
FIRST, LAST, WHOLE = {"m.pt.aa": b"1234", "m.pt.ab": b"5678"}, {"m.pt.ac": b"9"}, b"123456789"


class Notices(Progress):
    def __init__(self):
        self.said = []

    def notice(self, message):
        self.said.append(message)


@pytest.fixture
def run(v1, monkeypatch):
    def started_by(event, ref="refs/tags/v1"):
        monkeypatch.setenv("GITHUB_REPOSITORY", "acme/lab")
        monkeypatch.setenv("GITHUB_EVENT_NAME", event)
        monkeypatch.setenv("GITHUB_REF", ref)

    return started_by


def test_a_pushed_tag_waits_for_its_release_and_then_its_asset(v1, run, clock):
    run("push")
    v1.is_draft = True
    clock.after(60, partial(setattr, v1, "is_draft", False))
    clock.after(200, partial(v1.upload, {"m.pt": WHOLE}, state="starter"))
    clock.after(600, partial(v1.upload, {"m.pt": WHOLE}))

    assert pull("release:m.pt", progress=(notices := Notices())).path.read_bytes() == WHOLE
    lacks = ["404", "has no asset m.pt; waiting up to", "upload of m.pt"]
    assert all(lack in said for lack, said in zip(lacks, notices.said, strict=True))


@pytest.mark.parametrize("state", ["starter", "open"])
def test_a_visible_upload_is_waited_for_at_a_terminal_too(v1, clock, state):
    v1.upload(FIRST)
    v1.upload(LAST, state=state)
    clock.after(600, partial(v1.upload, LAST))

    assert pull(ASSET).path.read_bytes() == WHOLE


@pytest.mark.parametrize("first", [["aa"], ["aa", "ab"], ["aa", "ac"], ["ab", "ac"]])
def test_a_part_that_has_not_begun_is_waited_for(v1, run, clock, other_web, first):
    run("release")
    parts = FIRST | LAST
    v1.upload({f"m.pt.{end}": parts.pop(f"m.pt.{end}") for end in first})
    clock.after(90, partial(v1.upload, parts))

    assert pull(ASSET).path.read_bytes() == WHOLE
    assert other_web.bytes_sent == len(WHOLE)


def test_a_hash_waits_for_a_part_however_quiet_the_release(v1, run, clock, other_web):
    run("release")
    v1.upload(FIRST, age=3600)
    clock.after(900, partial(v1.upload, LAST))

    assert pull(ASSET, sha256=sha256(WHOLE)).path.read_bytes() == WHOLE
    assert other_web.bytes_sent == len(WHOLE)


def test_so_does_an_archive_that_breaks_off(v1, run, clock):
    run("release")
    packed = tar_of({"a": WHOLE}, "")
    v1.upload({"m.tar.aa": packed[:512], "m.tar.ab": packed[512:1024]}, age=3600)
    clock.after(900, partial(v1.upload, {"m.tar.ac": packed[1024:]}))

    assert files_of(pull("release:m.tar").path) == {"a": WHOLE}


@pytest.mark.parametrize(
    ("parts", "age", "given", "waited", "is_doubted"),
    [
        (FIRST | LAST, 0, None, 0, False),
        (FIRST, 0, sha256(b"12345678"), 0, False),
        (FIRST, 0, None, 120, True),
        (FIRST, 3600, None, 0, True),
        (FIRST | {"m.pt.ab": b"567"}, 3600, None, 0, True),
    ],
)
def test_a_series_that_may_go_on_is_not_taken_in_silence(
    v1, run, waits, parts, age, given, waited, is_doubted
):
    run("release")
    v1.upload(parts, age=age)

    pull(ASSET, sha256=given, progress=(notices := Notices()))

    assert sum(waits) == waited
    assert any("m.pt.ab is the last part" in said for said in notices.said) == is_doubted


@pytest.mark.parametrize(("setting", "waited"), [("", 1800), ("100", 100), ("0", 0)])
def test_the_wait_is_bounded(v1, run, waits, monkeypatch, setting, waited):
    run("release")
    monkeypatch.setenv("HUBPORT_RELEASE_WAIT", setting)
    v1.upload(FIRST)

    with pytest.raises(SourceError, match=r"no part follows m\.pt\.ab.*not the expected") as lack:
        pull(ASSET, sha256=sha256(WHOLE))
    assert (lack.typename, sum(waits)) == ("NotReleasedError", waited)


def test_a_draft_is_named_when_the_wait_is_over(v1, run):
    run("push")
    v1.is_draft = True

    with pytest.raises(NetworkError, match="no draft"):
        pull(ASSET)


@pytest.mark.parametrize(
    "started_by", [None, ["schedule"], ["push", "refs/heads/main"], ["release", "refs/tags/v2"]]
)
def test_a_typo_fails_at_once_unless_its_release_started_the_run(v1, run, waits, started_by):
    if started_by:
        run(*started_by)
    v1.upload({"other.pt": WHOLE}, state="starter")

    with pytest.raises(SourceError, match="has no asset"):
        pull(ASSET)
    assert waits == []


def test_a_pull_request_never_waits(v1, run, waits, monkeypatch):
    run("pull_request", "refs/pull/1/merge")
    monkeypatch.setenv("HUBPORT_RELEASE_WAIT", "600")
    v1.upload({"m.pt": WHOLE}, state="starter")

    with pytest.raises(SourceError, match="has not finished"):
        pull(ASSET)
    assert waits == []


def test_an_upload_that_broke_off_is_not_waited_for(v1, run, waits):
    run("release")
    v1.upload(FIRST, age=86_400)
    v1.upload(LAST, state="starter", age=86_400)

    with pytest.raises(SourceError, match=r"m\.pt\.ac.*upload it again"):
        pull(ASSET)
    assert waits == []


@pytest.mark.parametrize("setting", ["-1", "10m", "inf"])
def test_a_wait_that_is_no_number_is_refused(v1, monkeypatch, setting):
    monkeypatch.setenv("HUBPORT_RELEASE_WAIT", setting)

    with pytest.raises(UsageError, match="HUBPORT_RELEASE_WAIT"):
        pull(ASSET)


def test_all_missing_assets_of_a_release_share_one_wait(v1, run, waits):
    run("release")

    for name in ("a.pt", "b.pt", "c.pt"):
        with pytest.raises(SourceError, match=f"has no asset {name}"):
            pull(f"release:{name}")

    assert sum(waits) == 1800
