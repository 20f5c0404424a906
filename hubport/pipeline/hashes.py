"""The hashes of source files, computed while other work goes on."""

from concurrent.futures import Future
from functools import partial
from pathlib import Path

from hubport.background import in_background
from hubport.manifest import sha256_of


class Hashes:
    def __init__(self) -> None:
        self._started: dict[Path, Future[dict[Path, str]]] = {}

    def start(self, *paths: Path) -> None:
        new = [path for path in paths if path not in self._started]
        self._started |= dict.fromkeys(new, in_background(partial(_hash_all, new)))

    def of(self, path: Path) -> str:
        return self._started[path].result()[path]


def _hash_all(paths: list[Path]) -> dict[Path, str]:
    return {path: sha256_of(path) for path in paths}
