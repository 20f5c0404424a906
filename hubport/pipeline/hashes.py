"""The hashes of source files, computed while other work goes on."""

from collections.abc import Hashable, Mapping
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from pathlib import Path

from hubport.background import in_background
from hubport.errors import SourceError
from hubport.formats.tf_paths import data_shards
from hubport.hashing import sha256_of_each, version_of
from hubport.location import Location, local_path
from hubport.sources.finding import CHECKPOINTS, find_checkpoint


class Hashes:
    def __init__(self) -> None:
        self._started: dict[Path, Future[dict[Path, str]]] = {}
        self._weights: dict[Path, Hashable] = {}

    @classmethod
    def ahead_of_pulling(cls, source: Location) -> "Hashes":
        """Start if `source` is a checkpoint here, and no archive. Later steps tell its faults."""
        hashes = cls()
        with suppress(SourceError, OSError):
            if (path := local_path(source)) and any(map(find_checkpoint(path).match, CHECKPOINTS)):
                hashes.start_on_weights(path)
        return hashes

    @classmethod
    def ahead_of_planning(cls, source: Path) -> "Hashes":
        hashes = cls()
        hashes.start_on_weights(source)
        return hashes

    def start_on_weights(self, source: Path) -> None:
        """Planning leaves a core idle. An earlier start counts if nothing was saved since."""
        checkpoint = find_checkpoint(source)
        weights = {path: _version_of(path) for path in (checkpoint, *data_shards(checkpoint))}
        if weights != self._weights:
            self._weights, self._started = weights, {}
            self.start(*weights)

    def start(self, *paths: Path) -> None:
        if new := [path for path in paths if path not in self._started]:
            self._started |= dict.fromkeys(new, in_background(partial(sha256_of_each, new)))

    def of(self, sources: Mapping[str, Path]) -> dict[str, str]:
        self.start(*sources.values())
        return {name: self._started[path].result()[path] for name, path in sources.items()}


def _version_of(path: Path) -> Hashable:
    with suppress(OSError):  # planning says better what is wrong with it
        return version_of(path)
    return None
