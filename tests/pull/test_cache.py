"""What a download leaves on disk."""

import os
import random
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

import hubport.pull
from hubport.errors import NetworkError, SourceError
from hubport.progress import Progress
from hubport.pull import pull
from tests.pull.github import RELEASES
from tests.pull.servers import cut, files_of, sha256, tar_of
from tests.standin_hub.server import Reply

FILES = {"model.pt": random.Random(0).randbytes(100_000), "dict.txt": b"a 1"}
PACKED = tar_of(FILES)
PARTS = {f"m.tar.gz.{n}": PACKED[n * 40_000 : (n + 1) * 40_000] for n in range(3)}
AT = "gh://acme/lab@v1/m.tar.gz"


def copies_in(cache):
    sizes = (path.stat().st_size for path in cache.rglob("*") if path.is_file())
    return round(sum(sizes) / len(PACKED), 1)


@pytest.fixture
def split(v1):
    v1.upload(PARTS)
    return AT


def test_only_the_contents_of_a_split_archive_stay(split, cache, web, other_web):
    class Measuring(Progress):
        peak = 0

        @contextmanager
        def step(self, title, total_bytes=None):
            yield lambda _: None
            self.peak = max(self.peak, copies_in(cache))

    first = pull(split, progress=(measured := Measuring()))
    assert (files_of(first.path), copies_in(cache), measured.peak) == (FILES, 1, 2)

    assert (pull(split), other_web.bytes_sent) == (first, len(PACKED))
    web.requests.clear()
    assert (pull(split, sha256=sha256(PACKED)), web.requests) == (first, [])


def test_only_the_whole_of_a_split_checkpoint_stays(v1, cache, other_web):
    v1.upload({"m.pt.aa": FILES["model.pt"][:60_000], "m.pt.ab": FILES["model.pt"][60_000:]})

    assert pull("gh://acme/lab@v1/m.pt") == pull("gh://acme/lab@v1/m.pt")
    assert (copies_in(cache), other_web.bytes_sent) == (1, 100_000)


@pytest.mark.parametrize("given", [None, sha256(PACKED)])
@pytest.mark.parametrize("damage", [os.unlink, lambda path: path.write_bytes(b"b 1")])
def test_damaged_contents_are_mended_around_the_sound_ones(split, cache, damage, given):
    folder = pull(split).path
    sound = (folder / "model.pt").stat().st_ino
    damage(folder / "dict.txt")

    assert files_of(pull(split, sha256=given).path) == FILES
    assert ((folder / "model.pt").stat().st_ino, copies_in(cache)) == (sound, 1)


def test_the_next_run_resumes_among_the_parts(split, other_web):
    other_web.faults.extend([lambda reply: reply, cut(1000), lambda _: Reply(b"", 404)])
    with pytest.raises(NetworkError):
        pull(split)

    assert files_of(pull(split).path) == FILES
    assert other_web.bytes_sent == len(PACKED)


def test_runs_at_the_same_time_download_once(split, cache, other_web):
    with ThreadPoolExecutor(4) as pool:
        pulled = set(pool.map(pull, [split] * 4))

    assert [files_of(each.path) for each in pulled] == [FILES]
    assert (other_web.bytes_sent, copies_in(cache)) == (len(PACKED), 1)


def test_another_run_may_unpack_an_archive_that_this_one_has_found(web, monkeypatch):
    url, download = web.serve("m.tar.gz", PACKED), hubport.pull.download

    def overtaken(*arguments):
        stored = download(*arguments)
        pull(url, sha256=sha256(PACKED))
        return stored

    monkeypatch.setattr(hubport.pull, "download", overtaken)

    assert files_of(pull(url).path) == FILES


def test_a_garbled_archive_is_not_served_again(web):
    url = web.serve("m.tar.gz", PACKED)
    web.faults.append(lambda reply: Reply(PACKED[:-8] + bytes(8), 200, reply.headers))
    with pytest.raises(SourceError, match="damaged"):
        pull(url)

    assert files_of(pull(url).path) == FILES


def test_a_local_archive_is_kept(tmp_path):
    (archive := tmp_path / "m.tar.gz").write_bytes(PACKED)

    assert files_of(pull(archive).path) == FILES
    assert archive.read_bytes() == PACKED


def test_a_cache_that_holds_parts_whole_and_contents_still_serves(split, v1, web, other_web, cache):
    """As hubport wrote it before it kept a list of the contents' hashes."""

    def write(folder, files):
        (cache / folder).mkdir(parents=True, exist_ok=True)
        for name, content in files.items():
            (cache / folder / name).write_bytes(content)

    def downloaded(key, name, content):
        notes = {"name": name, "sha256": sha256(content), "version": f'"{sha256(content)[:8]}"'}
        slot = f"downloads/locations/{sha256(key.encode())}"
        write(slot, {note: text.encode() for note, text in notes.items()})
        write(f"downloads/{sha256(content)}", {name: content})

    for name, content in PARTS.items():
        downloaded(f"{web.url}/{RELEASES}/assets/{v1.assets[name]['id']}", name, content)
    downloaded(" ".join(map(sha256, PARTS.values())), "m.tar.gz", PACKED)
    write(f"unpacked/{sha256(PACKED)}", FILES)

    assert (files_of(pull(split).path), other_web.bytes_sent) == (FILES, 0)
    assert not (cache / "downloads" / sha256(PACKED)).exists()
