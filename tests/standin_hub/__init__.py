"""A Hugging Face Hub on loopback, for the real client. docs/publishing.md lists what it assumes."""

from tests.standin_hub.hub import StandInHub
from tests.standin_hub.server import HangUpError, Reply, refusal

__all__ = ["HangUpError", "Reply", "StandInHub", "refusal"]
