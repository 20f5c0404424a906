import json

import pytest

from hubport.errors import NetworkError, SourceError, UsageError
from hubport.pull import pull
from tests.pull.servers import cut, sha256
from tests.standin_hub.server import Reply

TOKEN = "ghp_secret"
AT = "gh://acme/lab@v1"


@pytest.fixture
def upload(web, other_web, monkeypatch):
    """Makes the release v1 of a private repo, whose assets lie at another origin."""
    monkeypatch.setenv("GITHUB_API_URL", web.url)
    monkeypatch.setenv("GITHUB_TOKEN", TOKEN)
    for name in ("GH_TOKEN", "GITHUB_EVENT_PATH", "GITHUB_REF", "HUBPORT_RELEASE"):
        monkeypatch.delenv(name, raising=False)

    def private(path, reply, accept="*/*"):
        web.route(
            f"repos/acme/lab/releases/{path}",
            lambda request: (
                reply if (request.token, request.headers["Accept"]) == (TOKEN, accept) else hidden
            ),
        )

    def upload(assets):
        listed = [{"id": number, "name": name} for number, name in enumerate(assets)]
        private("tags/v1", Reply({"assets": listed}))
        for number, content in enumerate(assets.values()):
            signed = {"Location": other_web.serve(f"blob{number}", content) + "?sig=secret"}
            private(f"assets/{number}", Reply(b"", 302, signed), "application/octet-stream")

    hidden = Reply({}, 404)
    return upload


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
