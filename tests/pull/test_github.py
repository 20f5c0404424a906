import json

import pytest

from hubport.errors import NetworkError, SourceError, UsageError
from hubport.pull import pull
from tests.pull.github import TOKEN
from tests.pull.servers import cut, sha256
from tests.standin_hub.server import Reply

AT = "gh://acme/lab@v1"


@pytest.fixture
def upload(v1):
    return v1.upload


def test_a_private_asset_resumes_and_its_token_stays_at_github(upload, other_web):
    upload({"model.pt": b"weights"})
    other_web.faults.append(cut(3))

    pulled = pull(f"{AT}/model.pt")

    assert (pulled.path.name, pulled.path.read_bytes()) == ("model.pt", b"weights")
    assert [request.token for request in other_web.requests] == [None, None]
    assert other_web.bytes_sent == len(b"weights")


def test_says_what_is_missing(upload, monkeypatch):
    upload({"model.tar.gz": b"", "model.tar.xz": b""})
    with pytest.raises(SourceError, match=r"no asset model\.tar \(it has model\.tar\.gz"):
        pull(f"{AT}/model.tar")

    monkeypatch.delenv("GITHUB_TOKEN")
    with pytest.raises(NetworkError, match=r"404.*GITHUB_TOKEN"):
        pull(f"{AT}/model.tar.gz")


def test_a_garbled_token_is_not_quoted(upload, monkeypatch):
    monkeypatch.setenv("GITHUB_TOKEN", f"{TOKEN}\n{TOKEN}")

    with pytest.raises(UsageError, match="token") as refusal:
        pull(f"{AT}/model.pt")
    assert TOKEN not in str(refusal.value)


@pytest.mark.parametrize(
    "marks",
    [
        [".part-aa", ".part-ab"],
        ["aa", "ab"],
        [".00", ".01"],
        [".part-aa"],
        [f".part{number}" for number in range(1, 11)],
    ],
)
def test_parts_are_joined_in_order(upload, marks):
    parts = {f"model.pt{mark}": mark.encode() for mark in sorted(marks, reverse=True)}
    upload(parts | {"model.pt.sha256": b"", "model.pt.md": b""})
    whole = "".join(marks).encode()

    path = pull(f"{AT}/model.pt", sha256=sha256(whole)).path

    assert (path.name, path.read_bytes()) == ("model.pt", whole)


@pytest.mark.parametrize("marks", [["aa", "ac"], ["ab", "ac"], ["001", "003"], ["aa", "01"]])
def test_a_gap_is_refused(upload, marks):
    upload({f"model.pt.{mark}": b"part" for mark in marks})

    with pytest.raises(SourceError, match="missing or doubled"):
        pull(f"{AT}/model.pt")


def test_a_missing_last_part_is_refused_until_it_is_there(upload, release):
    parts = {"m.tar.gz.aa": release[:1000], "m.tar.gz.ab": release[1000:-1000]}
    upload(parts)
    with pytest.raises(SourceError, match="its last part"):
        pull(f"{AT}/m.tar.gz")

    upload(parts | {"m.tar.gz.ac": release[-1000:]})
    assert pull(f"{AT}/m.tar.gz").sha256 == sha256(release)


@pytest.mark.parametrize("variable", ["GITHUB_EVENT_PATH", "GITHUB_REF", "HUBPORT_RELEASE"])
def test_the_run_names_its_release(upload, monkeypatch, tmp_path, variable):
    upload({"model.pt": b"weights"})
    monkeypatch.setenv("GITHUB_REPOSITORY", "acme/lab")
    with pytest.raises(UsageError, match="needs a release"):
        pull("release:model.pt")

    (event := tmp_path / "event.json").write_text(json.dumps({"release": {"tag_name": "v1"}}))
    values = {"GITHUB_EVENT_PATH": str(event), "GITHUB_REF": "refs/tags/v1"}
    monkeypatch.setenv(variable, values.get(variable, "v1"))

    assert pull("release:model.pt").location == f"{AT}/model.pt"


def test_parts_are_found_past_the_first_page(upload):
    notes = {f"note{number}": b"" for number in range(120)}
    upload({"m.pt.aa": b"weig", **notes, "m.pt.ab": b"ht"})

    assert pull(f"{AT}/m.pt").path.read_bytes() == b"weight"
    with pytest.raises(SourceError, match="note8 and 112 more"):
        pull(f"{AT}/typo.pt")


def limited(status, message, **headers):
    headers = {name.replace("_", "-"): value for name, value in headers.items()}
    return lambda _: Reply({"message": message}, status, headers)


def primary(status, reset):
    said = "API rate limit exceeded for installation ID 1."
    return limited(status, said, x_ratelimit_remaining=0, x_ratelimit_reset=reset)


SECONDARY = "You have exceeded a secondary rate limit."


@pytest.mark.parametrize("status", [403, 429])
@pytest.mark.parametrize("passing", [0, 1, 2], ids=["release", "listing", "download"])
def test_a_rate_limit_is_sat_out(upload, web, clock, status, passing):
    upload({"model.pt": b"weights"})
    web.faults.extend([lambda reply: reply] * passing)
    web.faults.append(primary(status, clock.now + 200))
    web.faults.append(limited(status, SECONDARY, retry_after=7, x_ratelimit_remaining=900))
    web.faults.append(limited(status, SECONDARY))

    assert pull(f"{AT}/model.pt").path.read_bytes() == b"weights"
    assert clock.waits == [201, 7, 240]


def test_a_long_rate_limit_says_when_to_come_back(upload, web, clock):
    web.faults.append(primary(403, clock.now + 2400))
    with pytest.raises(NetworkError, match=r"rate limit.*after 08:41 UTC"):
        pull(f"{AT}/model.pt")
    assert clock.waits == []

    web.faults.extend([limited(403, SECONDARY)] * 4)
    with pytest.raises(NetworkError, match=r"rate limit.*again after"):
        pull(f"{AT}/model.pt")
    assert clock.waits == [60, 120, 240]


def test_any_other_403_gives_githubs_reason_at_once(upload, web, clock):
    reason = "Resource not accessible by integration"
    web.faults.append(limited(403, reason, x_ratelimit_remaining=9, x_ratelimit_reset=clock.now))

    with pytest.raises(NetworkError, match=reason):
        pull(f"{AT}/model.pt")
    assert (len(web.requests), clock.waits) == (1, [])
