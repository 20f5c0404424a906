"""The hashes of source files, computed while other work goes on."""

from collections.abc import Mapping
from concurrent.futures import Future
from functools import partial
from pathlib import Path

from hubport.apart import apart
from hubport.background import in_background
from hubport.formats.tf_bundle import data_shards
from hubport.hashing import sha256_of_each
from hubport.origins.recognise import find_checkpoint


class Hashes:
    def __init__(self) -> None:
        self._started: dict[Path, Future[dict[Path, str]]] = {}

    @classmethod
    def ahead_of_planning(cls, source: Path) -> "Hashes":
        """Start on the weights in `source`: planning leaves a core idle."""
        hashes, checkpoint = cls(), find_checkpoint(source)
        paths = [checkpoint, *data_shards(checkpoint)]
        hashes._started = dict.fromkeys(paths, in_background(partial(_hash_apart, paths)))
        return hashes

    def start(self, *paths: Path) -> None:
        if new := [path for path in paths if path not in self._started]:
            self._started |= dict.fromkeys(new, in_background(partial(sha256_of_each, new)))

    def of(self, sources: Mapping[str, Path]) -> dict[str, str]:
        self.start(*sources.values())
        return {name: self._started[path].result()[path] for name, path in sources.items()}


def _hash_apart(paths: list[Path]) -> dict[Path, str]:
    """Planning holds the interpreter for so long that a thread would mostly wait."""
    real = {path: path.resolve() for path in paths}  # /dev/stdin differs in another process
    hashes = apart(sha256_of_each, list(real.values()))
    return {path: hashes[real[path]] for path in paths}
