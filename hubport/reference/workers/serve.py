"""The life of a worker: read the request, run the original, write the recording."""

import json
import os
import sys
import threading
from pathlib import Path
from typing import Callable, Protocol

from . import disclosures, own_inputs, spill
from .recording import Recording
from .wire import AnyRequest, Request

LONGEST_FAILURE = 600
_NETWORK_EVENTS = ("socket.connect", "socket.getaddrinfo", "socket.gethostbyname", "socket.sendto")


class RefusedError(Exception):
    """Raise it where the checkpoint is at fault. The user sees its message as a refusal."""


class Original(Protocol):
    """A model that its own framework has loaded."""

    def record(self) -> Recording:
        """Run the model and return what it computed. Every call must use the same inputs."""

    def round_weights(self, dtype: str) -> None:
        """Round every weight to `dtype`, and go on computing in float32."""


def serve(load: Callable[[AnyRequest], Original]) -> None:
    """Build the original with `load(request)`, save its recording, and end the process."""
    sys.addaudithook(_forbid_network)
    threading.Thread(target=_end_with_parent, daemon=True).start()
    request = json.loads(Path("request.json").read_text(encoding="utf-8"))
    try:
        record(load, request).save(Path())
    except RefusedError as refusal:
        Path("refusal.txt").write_text(str(refusal), encoding="utf-8")
        raise
    except Exception as error:
        cause = " ".join(f"{type(error).__name__}: {error}".split())
        Path("failure.txt").write_text(cause[:LONGEST_FAILURE], encoding="utf-8")
        raise
    os._exit(0)  # tearing a framework down takes a while, and nothing is left to do


def record(load: Callable[[AnyRequest], Original], request: AnyRequest) -> Recording:
    """If the conversion rounds the weights, record again with the original's rounded too."""
    common: Request = request
    disclosed = disclosures.begin(common.pop("hints", {}))
    if folder := common.get("spill"):
        spill.current = spill.Spill(folder)
    original = load(request)
    recording = exact = original.record()
    if round_to := common.get("round_to"):
        original.round_weights(round_to)
        recording = original.record()
        recording.rounding_drift = recording.distance_from(exact)
    recording.disclosures = disclosed
    assumed = len(disclosed.assumptions)
    for name, trial in common.get("trials", {}).items():
        with own_inputs.trying(trial):
            recording.trials[name] = original.record().as_trial()
        # It would be published as unproved, and may quote an input that is private.
        for doubt in disclosed.assumptions[assumed:]:
            raise RefusedError(f"on the inputs of --texts, the original cannot show {doubt}")
    return recording


def _forbid_network(event: str, _: object) -> None:
    if event in _NETWORK_EVENTS:
        raise PermissionError("the reference may not use the network")


def _end_with_parent() -> None:
    os.read(sys.stdin.fileno(), 1)
    os._exit(1)
