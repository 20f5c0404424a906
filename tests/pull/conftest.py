from types import SimpleNamespace

import pytest

from hubport.pull import store
from tests.pull.servers import files_of, running_web, tar_of


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("HUBPORT_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    return tmp_path / "cache"


@pytest.fixture(autouse=True)
def waits(monkeypatch):
    """The seconds that each retry would have slept."""
    monkeypatch.setattr(store, "time", SimpleNamespace(sleep=(waits := []).append))
    return waits


@pytest.fixture
def web():
    with running_web() as web:
        yield web


@pytest.fixture
def other_web():
    with running_web() as web:
        yield web


@pytest.fixture(scope="session")
def release(example):
    """The example as fairseq releases a model."""
    return tar_of(files_of(example, "xlmr.base/"))
