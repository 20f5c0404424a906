import bz2
import gzip
import tarfile

import pytest

from hubport import inspect
from hubport.errors import SourceError, UsageError
from hubport.pull import archive, pull
from tests.pull.servers import files_of, tar_of, zip_of

TWO = {"a.txt": bytes(range(256)) * 4, "b.txt": b"b"}


@pytest.fixture
def saved(tmp_path):
    def saved(content, name="packed"):
        (tmp_path / name).write_bytes(content)
        return tmp_path / name

    return saved


@pytest.mark.parametrize("pack", [tar_of, zip_of, lambda files: tar_of(files, "")])
def test_finds_the_checkpoint_deep_among_clutter(example, saved, pack):
    clutter = ["__MACOSX/home/model.pt", "._home", ".DS_Store", "home/me/._model.pt"]
    files = files_of(example, "./home/me/runs/2024/03/xlmr/export/")
    files |= dict.fromkeys([*clutter, "home/README"], b"\0\5")

    assert inspect(saved(pack(files))) == inspect(example)


def test_one_of_several_checkpoints_can_be_picked(example, web):
    files = files_of(example, "all/") | {"all/other.pt": b"another"}
    url = web.serve("all.tar.gz", tar_of(files))

    with pytest.raises(SourceError, match=r"(?s)several.*other\.pt.*#path="):
        inspect(url)
    assert inspect(f"{url}#path=all/model.pt") == inspect(example)
    assert pull(f"{url}?sig=1#path=all/model.pt").location == f"{url}#path=all/model.pt"
    for wrong in ("all/typo.pt", ".."):
        with pytest.raises(SourceError, match="holds no"):
            pull(f"{url}#path={wrong}")
    with pytest.raises(UsageError, match="is none"):
        pull(f"{example}#path=model.pt")


@pytest.mark.parametrize("compress", [gzip.compress, bz2.compress])
def test_a_lone_file_may_be_compressed(saved, compress):
    folder = pull(saved(compress(b"weights"), "model.pt.gz")).path

    assert files_of(folder) == {"model.pt": b"weights"}


def test_links_become_files_and_devices_nothing(saved):
    (pipe := tarfile.TarInfo("pipe")).type = tarfile.FIFOTYPE
    files = {"a": "b", "b": "c", "c": "d", "d": b"data", "loop": "loop", "pipe": pipe}

    folder = pull(saved(tar_of(files))).path

    assert files_of(folder) == dict.fromkeys("abcd", b"data")
    assert not any(path.is_symlink() for path in folder.iterdir())


@pytest.mark.parametrize(
    "packed",
    [
        lambda outside: tar_of({"a/../../../../outside": b"!"}),
        lambda outside: tar_of({str(outside): b"!"}),
        lambda outside: tar_of({"link": str(outside), "link/file": b"!"}),
        lambda outside: tar_of({"a/link": "../../../../outside"}),
        lambda outside: zip_of({"..\\..\\..\\outside": b"!"}),
        lambda outside: zip_of({"C:/outside": b"!"}),
    ],
)
def test_nothing_leaves_the_folder(saved, tmp_path, cache, packed):
    with pytest.raises(SourceError, match="leaves its folder"):
        pull(saved(packed(tmp_path / "outside")))

    assert not (tmp_path / "outside").exists()
    assert [path for path in (cache / "unpacked").iterdir() if path.is_dir()] == []


@pytest.mark.parametrize(
    ("limit", "value", "said"),
    [("MAX_ENTRIES", 1, "1 entries"), ("MAX_BYTES", 1024, "1,024 bytes")],
)
def test_limits_hold(saved, monkeypatch, limit, value, said):
    monkeypatch.setattr(archive, limit, value)

    with pytest.raises(SourceError, match=f"more than {said}"):
        pull(saved(tar_of(TWO)))


DAMAGED = {
    "gzip cut": tar_of(TWO)[:-40],
    "gzip checksum": tar_of(TWO)[:-8] + bytes(8),
    "bzip2 garbled": tar_of(TWO, "bz2")[:20] + bytes(500),
    "tar cut between entries": tar_of(TWO, "")[:1536],
    "tar header garbled": tar_of(TWO, "").replace(b"b.txt", b"c.txt"),
    "zip cut": zip_of(TWO)[:-40],
    "file as folder": tar_of({"a": b"", "a/b": b""}),
}


@pytest.mark.parametrize("damage", DAMAGED)
def test_damage_is_named(saved, damage):
    with pytest.raises(SourceError, match="truncated or damaged"):
        pull(saved(DAMAGED[damage]))


def test_a_local_hash_is_checked(saved, example):
    with pytest.raises(SourceError, match="not the expected"):
        pull(saved(tar_of(TWO)), sha256="0" * 64)
    with pytest.raises(UsageError, match="is a folder"):
        pull(example, sha256="0" * 64)
