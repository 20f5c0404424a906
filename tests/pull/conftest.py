import sys

import pytest

import hubport.pull.github  # noqa: F401, so that its clock can be replaced
from hubport.pull import github as github_pull
from tests.pull.github import TOKEN, Clock, Release
from tests.pull.servers import files_of, running_web, tar_of


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("HUBPORT_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    return tmp_path / "cache"


@pytest.fixture(autouse=True)
def clock(monkeypatch):
    clock = Clock()
    github_pull._seconds_waited.clear()
    for name, module in list(sys.modules.items()):
        if name.startswith(("hubport.pull.", "hubport.retry")) and hasattr(module, "time"):
            monkeypatch.setattr(module, "time", clock)
    return clock


@pytest.fixture
def waits(clock):
    """The seconds that each pause would have slept."""
    return clock.waits


@pytest.fixture
def web():
    with running_web() as web:
        yield web


@pytest.fixture
def other_web():
    with running_web() as web:
        yield web


@pytest.fixture
def v1(web, other_web, clock, monkeypatch):
    """The release v1 of acme/lab, seen from a terminal. `other_web` serves its assets."""
    monkeypatch.setenv("GITHUB_API_URL", web.url)
    monkeypatch.setenv("GITHUB_TOKEN", TOKEN)
    of_a_run = ("GITHUB_EVENT_NAME", "GITHUB_EVENT_PATH", "GITHUB_REF", "GITHUB_REPOSITORY")
    for name in ("GH_TOKEN", "HUBPORT_RELEASE", "HUBPORT_RELEASE_WAIT", *of_a_run):
        monkeypatch.delenv(name, raising=False)
    return Release(web, other_web, clock, "v1")


@pytest.fixture(scope="session")
def release(example):
    """The example as fairseq releases a model."""
    return tar_of(files_of(example, "xlmr.base/"))
