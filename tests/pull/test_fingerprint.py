import shutil

import pytest

from hubport.errors import SourceError
from hubport.pull import fingerprint, fingerprint_of_own
from hubport.pull.local import lfs_pointers
from hubport.pull.remote import NoReleaseError, NotReleasedError
from tests.pull.github import Release
from tests.pull.servers import files_of, pointer_to, sha256

REPO = "acme/original"
TF = ["model.ckpt.index", "model.ckpt.meta", "model.ckpt.data-00000-of-00001"]
SAVED = ["export/saved_model.pb", "export/assets/vocab.txt", "export/variables/variables.index"]
SHARDED = ["tf_model.h5.index.json", "tf_model-00001-of-00002.h5"]
COMPANIONS = ["dict.txt", "code", "spm.model", "config.json", "label/dict.txt"]
OTHERS = ["model.pt", "other.pt", "model.ckpt-9.index", "m.tar.gz", "README.md", "data/dict.txt"]
IGNORED = [".git/HEAD", ".github/workflows/a.yml", "__pycache__/a.pyc", "hubport.yaml"]
FILES = [*TF, *SAVED, *SHARDED, *COMPANIONS, *OTHERS]


@pytest.fixture
def checkout(tmp_path):
    for name in [*FILES, *IGNORED]:
        (path := tmp_path / "checkout" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(name)
    return tmp_path / "checkout"


@pytest.mark.parametrize(
    ("source", "counted"),
    [
        (".", FILES),
        ("model.pt", ["model.pt", *COMPANIONS]),
        ("model.ckpt", [*TF, *COMPANIONS]),
        ("model.ckpt.index", [*TF, *COMPANIONS]),
        ("tf_model.h5.index.json", [*SHARDED, *COMPANIONS]),
        ("export/saved_model.pb", SAVED),
        ("export/variables", SAVED),
        ("export/variables/variables", SAVED),
        ("m.tar.gz#path=a", ["m.tar.gz"]),
    ],
)
def test_a_local_source_counts_what_a_conversion_reads(checkout, monkeypatch, source, counted):
    before = fingerprint(f"{checkout}/{source}")
    monkeypatch.chdir(shutil.copytree(checkout, clone := checkout.with_name("clone")))
    for name in [*FILES, *IGNORED]:
        (clone / name).write_bytes(pointer_to(name.encode()))

    assert fingerprint(source) == before
    assert {path.resolve() for path in lfs_pointers(source)} == {clone / name for name in counted}
    assert lfs_pointers(f"{checkout}/{source}") == []
    for name in [*FILES, *IGNORED]:
        (clone / name).write_text("changed")
        assert (fingerprint(source) != before) == (name in counted), name
        (clone / name).write_text(name)


def test_a_link_back_to_its_folder_is_not_followed(checkout):
    before = fingerprint(checkout)
    (checkout / "data/up").symlink_to(checkout)

    assert fingerprint(checkout) == before


def test_a_missing_path_is_named(checkout):
    with pytest.raises(SourceError, match=r"typo\.pt does not exist"):
        fingerprint(checkout / "typo.pt")
    assert lfs_pointers(checkout / "typo.pt") == lfs_pointers("release:model.pt") == []


def test_a_hash_settles_it_without_a_request(web, checkout):
    given = sha256(b"m.tar.gz")
    same = {
        fingerprint(f"{web.url}/m.tar.gz", sha256=given),
        fingerprint(f"s3://bucket/m.tar.gz#sha256={given.upper()}"),
        fingerprint(checkout / "m.tar.gz"),
    }

    assert (len(same), web.requests) == (1, [])
    assert fingerprint(f"s3://bucket/m.tar.gz#sha256={given}&path=a") not in same


def test_a_hash_does_not_hide_a_changed_vocabulary(checkout):
    before = fingerprint(checkout / "model.pt", sha256=sha256(b"model.pt"))
    (checkout / "dict.txt").write_text("changed")

    assert fingerprint(checkout / "model.pt", sha256=sha256(b"model.pt")) != before


def test_a_url_counts_by_its_version(web):
    url = web.serve("model.pt", b"weights")
    before = fingerprint(f"{url}?sig=1")
    assert (fingerprint(f"{url}?sig=2"), web.bytes_sent) == (before, 2)

    assert fingerprint(web.serve("model.pt", b"retrained")) not in (before, None)
    assert fingerprint(web.serve("model.pt", b"retrained", {})) is None
    dated = web.serve("get", b"weights", {"Last-Modified": "Mon, 11 Mar 2024 09:41:00 GMT"})
    assert fingerprint(dated)
    assert fingerprint(f"{dated}?id=1") is None


def test_an_asset_counts_by_its_digests_in_any_release(v1, web, other_web, clock):
    v2 = Release(web, other_web, clock, "v2")
    for release in (v1, v2):
        release.upload({"m.pt.aa": b"weig", "m.pt.ab": b"ht"})
        release.upload({"old.pt": b"weights"}, has_digest=False)
    first, old = fingerprint("gh://acme/lab@v1/m.pt"), fingerprint("gh://acme/lab@v1/old.pt")

    assert fingerprint("gh://acme/lab@v2/m.pt") == first
    assert fingerprint("gh://acme/lab@v1/old.pt") == old != fingerprint("gh://acme/lab@v2/old.pt")
    v2.upload({"m.pt.ab": b"hs"})
    assert fingerprint("gh://acme/lab@v2/m.pt") != first
    assert other_web.requests == []


def test_no_asset_is_told_from_no_release(v1):
    with pytest.raises(NotReleasedError):
        fingerprint("gh://acme/lab@v1/m.pt")
    with pytest.raises(NoReleaseError):
        fingerprint("release:m.pt")


def test_a_hub_source_counts_by_its_files_and_not_its_commit(hub):
    hub.seed(REPO, {"model.pt": b"weights", "dict.txt": "a 1"})
    before = fingerprint(f"hf://{REPO}/model.pt")

    hub.seed(REPO, {"README.md": "A card", "other.pt": b"another"})
    assert fingerprint(f"hf://{REPO}/model.pt") == before
    hub.seed(REPO, {"dict.txt": "b 1"})
    assert fingerprint(f"hf://{REPO}/model.pt") != before


def test_a_repos_own_checkpoint_is_the_same_after_its_conversion(cli, hub, example):
    hub.seed(REPO, files_of(example) | {"config.json": "{}"})
    seen = [fingerprint_of_own(REPO, replace=False)]

    for change in ({"notes.txt": "1"}, {"notes.txt": "2"}):
        run = cli("publish", REPO, "--no-verify", "--allow-unverified", "--direct")
        assert run.status == 0, run.stderr
        assert hub.read(REPO, "config.json") != b"{}"
        assert fingerprint_of_own(REPO, replace=False) == seen[-1]
        hub.seed(REPO, change)
        seen.append(fingerprint_of_own(REPO, replace=False))

    assert len(set(seen)) == 3
