"""The `hub` and `xet_hub` fixtures."""

import sys
from contextlib import contextmanager

import pytest
from huggingface_hub import close_session, constants, hf_api
from huggingface_hub.utils._xet import abort_xet_session

from tests.standin_hub.hub import StandInHub


@pytest.fixture
def hub(monkeypatch):
    """A fresh stand-in Hub, which this process and its children use in place of the real one."""
    with standing_in(monkeypatch) as hub:
        yield hub


@contextmanager
def standing_in(monkeypatch):
    with StandInHub() as hub:
        environment = hub.environment()
        for name, value in environment.items():
            monkeypatch.setenv(name, value)

        # The client read these from the environment when it was imported.
        settings = {
            "ENDPOINT": hub.url,
            "HUGGINGFACE_CO_URL_TEMPLATE": hub.url + "/{repo_id}/resolve/{revision}/{filename}",
            "HF_HOME": environment["HF_HOME"],
            "HF_HUB_CACHE": environment["HF_HUB_CACHE"],
            "HF_TOKEN_PATH": environment["HF_TOKEN_PATH"],
            "HF_STORED_TOKENS_PATH": str(hub.home / "stored_tokens"),
            "AGENT_HARNESSES_PATH": str(hub.home / "agent_harnesses.json"),
            "HF_HUB_DISABLE_XET": True,
            "HF_HUB_OFFLINE": False,
        }
        for name, value in settings.items():
            monkeypatch.setattr(constants, name, value)
        monkeypatch.setattr(hf_api.api, "endpoint", hub.url)

        _forget_clients()
        yield hub
        _forget_clients()


@pytest.fixture
def xet_hub(hub, monkeypatch):
    """The `hub`, with uploads through Xet, as the client makes them by default."""
    environment = {
        "HF_HUB_DISABLE_XET": "0",
        "HF_XET_CACHE": str(hub.home / "xet"),
        "HF_XET_TELEMETRY_ENABLED": "0",
        "HF_XET_CLIENT_RETRY_BASE_DELAY": "1ms",
    }
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_XET", False)

    # A session reads the environment once, at the first upload.
    abort_xet_session()
    yield hub
    abort_xet_session()


def _forget_clients():
    close_session()
    # transformers keeps an HfApi, and with it the endpoint of its first download.
    if transformers_hub := sys.modules.get("transformers.utils.hub"):
        transformers_hub._hf_api = None
