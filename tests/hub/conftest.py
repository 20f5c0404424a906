from types import SimpleNamespace

import pytest
from huggingface_hub.utils import _http

from hubport import retry
from hubport.hub.push import push
from hubport.progress import SILENT, Progress
from hubport.recipe import Delivery
from tests.hub.folders import MODEL, write_folder


@pytest.fixture
def waits(monkeypatch):
    """The seconds of each pause that hubport or the client asks for. None of them is waited."""
    clock = SimpleNamespace(sleep=(waits := []).append)
    monkeypatch.setattr(retry, "time", clock)
    monkeypatch.setattr(_http, "time", clock)
    return waits


@pytest.fixture
def progress():
    """Keeps its `notices`."""
    progress = Progress()
    progress.notices = []
    progress.notice = progress.notices.append
    return progress


@pytest.fixture
def publish(hub, waits, tmp_path_factory):
    """Writes a new folder and pushes it to acme/model. Other keywords go to `write_folder`."""

    def publish(
        files=MODEL,
        *,
        direct=False,
        private=False,
        replace=False,
        tag=None,
        dry_run=False,
        title="Add the model",
        description="It passed.",
        progress=SILENT,
        **contents,
    ):
        return push(
            write_folder(tmp_path_factory.mktemp("model"), files, **contents),
            "acme/model",
            Delivery(direct=direct, private=private, replace=replace, tag=tag, dry_run=dry_run),
            title=title,
            describe=description if callable(description) else lambda _: description,
            progress=progress,
        )

    return publish
