import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from hubport.errors import NetworkError, SourceError, UsageError
from hubport.location import public_form
from hubport.progress import Progress
from hubport.pull import pull
from tests.pull.servers import cut, sha256
from tests.standin_hub.server import Reply

DATA = bytes(range(256)) * 400
DATE = {"Last-Modified": "Mon, 11 Mar 2024 09:41:00 GMT"}


def test_with_a_hash_a_second_run_asks_nothing_and_gets_its_own_name(web):
    pull(web.serve("a.txt", DATA))

    pulled = pull(f"{web.url}/b.txt#sha256={sha256(DATA).upper()}")

    assert (pulled.path.name, pulled.path.read_bytes(), len(web.requests)) == ("b.txt", DATA, 1)


def test_without_a_hash_the_whole_url_is_the_key_and_is_revalidated(web):
    url = web.serve("model.pt", DATA)
    assert pull(url) == pull(url)
    assert (len(web.requests), web.bytes_sent) == (2, len(DATA))

    pull(f"{url}?id=2")
    assert web.bytes_sent == 2 * len(DATA)

    web.serve("model.pt", b"retrained")
    assert pull(url).path.read_bytes() == b"retrained"


@pytest.mark.parametrize("headers", [{}, {"ETag": 'W/"weak"'}])
def test_without_a_version_nothing_is_reused_or_replaced_under_a_reader(web, headers):
    url = web.serve("model.pt", DATA, headers)
    assert pull(url).path.stat().st_ino == pull(url).path.stat().st_ino

    web.serve("model.pt", b"retrained", headers)
    assert pull(url).path.read_bytes() == b"retrained"


def test_a_damaged_cache_is_mended(web):
    url = web.serve("model.pt", DATA)
    pull(url).path.write_bytes(b"rot")

    assert pull(url, sha256=sha256(DATA)).path.read_bytes() == DATA


def test_a_garbled_transfer_is_not_served_again(web):
    url = web.serve("model.pt", DATA)
    web.faults.append(lambda reply: Reply(DATA[::-1], 200, reply.headers))

    with pytest.raises(SourceError, match="not the expected"):
        pull(url, sha256=sha256(DATA))
    assert pull(url, sha256=sha256(DATA)).path.read_bytes() == DATA


@pytest.mark.parametrize("given", ["", "abc", "../.."])
def test_a_malformed_hash_is_refused(web, given):
    with pytest.raises(UsageError, match="64 hexadecimal"):
        pull(f"{web.url}/model.pt#sha256={given}")


@pytest.mark.parametrize("headers", [None, DATE])
def test_resumes_for_as_long_as_it_gets_further(web, headers, waits):
    web.faults.extend([cut(1000)] * 8)

    assert pull(web.serve("model.pt", DATA, headers)).path.read_bytes() == DATA
    assert (web.bytes_sent, waits) == (len(DATA), [1] * 8)


@pytest.mark.parametrize("heeds_conditions", [True, False])
def test_never_splices_two_versions(web, heeds_conditions):
    def replace_meanwhile(reply):
        web.serve("model.pt", DATA[::-1], heeds_conditions=heeds_conditions)
        return cut(1000)(reply)

    web.faults.append(replace_meanwhile)

    assert pull(web.serve("model.pt", DATA)).path.read_bytes() == DATA[::-1]


def test_backs_off_and_gives_up(web, waits):
    web.faults.append(lambda _: Reply(b"", 429, {"Retry-After": 30}))

    with pytest.raises(NetworkError, match="503"):
        pull(web.route("model.pt", lambda _: Reply(b"", 503)))
    assert waits == [30, 2, 4, 8, 16]


def test_a_refusal_is_not_retried(web):
    with pytest.raises(NetworkError, match="404"):
        pull(f"{web.url}/typo.pt")
    assert len(web.requests) == 1


@pytest.mark.parametrize(
    ("content", "kind"),
    [
        (b"\n<!DOCTYPE html><title>Sign in</title>", "an HTML page"),
        (b"version https://git-lfs.github.com/spec/v1\n", "a Git LFS pointer"),
    ],
)
def test_a_stand_in_for_the_file_is_named_and_not_kept(web, content, kind):
    with pytest.raises(SourceError, match=f"{kind} in place of model.pt"):
        pull(web.serve("model.pt", content, DATE))

    assert pull(web.serve("model.pt", DATA, DATE)).path.read_bytes() == DATA


def test_a_script_names_its_file_but_not_its_place(web, cache):
    offer = {"Content-Disposition": 'attachment; filename="../../dict.txt"'}

    path = pull(web.serve("get.php", DATA, offer)).path

    assert path == cache / "downloads" / sha256(DATA) / "dict.txt"


def test_a_second_run_waits_for_the_first(web):
    is_waiting = threading.Event()

    class Watching(Progress):
        @contextmanager
        def step(self, title, total_bytes=None):
            if title.startswith("Waiting"):
                is_waiting.set()
            yield lambda _: None

    url = web.serve("model.pt", DATA)
    web.faults.append(lambda reply: is_waiting.wait(60) and reply)
    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(lambda _: pull(url, progress=Watching()), range(2))

    assert (first, web.bytes_sent, is_waiting.is_set()) == (second, len(DATA), True)


KILLED_HALFWAY = """
import contextlib, os, signal, sys
from hubport.progress import Progress
from hubport.pull import pull

class Killing(Progress):
    received = 0

    def count(self, size):
        self.received += size
        if self.received >= 50_000:
            os.kill(os.getpid(), signal.SIGKILL)

    def step(self, title, total_bytes=None):
        return contextlib.nullcontext(self.count)

pull(sys.argv[1], progress=Killing())
"""


@pytest.mark.skipif(os.name == "nt", reason="needs SIGKILL")
def test_a_killed_run_is_resumed(web):
    url = web.serve("model.pt", DATA)
    web.faults.append(cut(50_000, hang=True))
    assert subprocess.run([sys.executable, "-c", KILLED_HALFWAY, url]).returncode == -9

    assert pull(url).path.read_bytes() == DATA
    assert web.bytes_sent < len(DATA) + 10_000


@pytest.mark.parametrize(
    ("location", "shown"),
    [
        ("https://me:p@ss@host/a@b.pt?sig=1", "https://host/a@b.pt"),
        ("https://me:un/esc#aped@host/a.pt", "https://host/a.pt"),
        ("https://host:8080/a@b.pt", "https://host:8080/a@b.pt"),
        ("https://host?mail=me@secret", "https://host"),
        ("gh://acme/lab@v1/a.pt", "gh://acme/lab@v1/a.pt"),
    ],
)
def test_the_public_form_has_no_secret(location, shown):
    assert public_form(location) == shown


def test_an_unknown_scheme_lists_the_known():
    with pytest.raises(UsageError, match=r"ftp://.*it knows https://"):
        pull("ftp://127.0.0.1/model.pt")
