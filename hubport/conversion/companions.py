"""Finding the files that go with a checkpoint, such as its vocabulary."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from hubport.errors import SourceError
from hubport.tokenization.text import are_alike

SEARCH_DEPTH = 4
HOW_TO_SUPPLY = "name it with --tokenizer, or pass --tokenizer none to convert the weights alone"

Fetch = Callable[[str], Path]
"""Downloads the tokenizer and config files of a Hub repo, and returns their folder."""


@dataclass(frozen=True)
class Companions:
    """Looks in what `--tokenizer` names, then beside the checkpoint, then all through SOURCE.

    Paths that a checkpoint recorded are never followed: they are another machine's.
    """

    checkpoint: Path
    source: Path
    given: Sequence[Path] = ()
    fetch: Fetch | None = None

    def find(self, *patterns: str) -> Path | None:
        """The nearest file that matches one of the globs, earlier globs first."""
        for matches in self._matches(patterns):
            first, *others = matches
            if not all(are_alike(first, other) for other in others):
                raise SourceError(
                    f"cannot tell which of these belongs to {self.checkpoint.name}: "
                    + ", ".join(map(str, matches)),
                    hint="name the right one with --tokenizer",
                )
            return first
        return None

    def require(self, *patterns: str, what: str) -> Path:
        """Like `find`, for a vocabulary that must be there. `what` names it in the refusal."""
        if path := self.find(*patterns):
            return path
        raise SourceError(f"{what} is not beside the checkpoint", hint=HOW_TO_SUPPLY)

    def find_all(self, pattern: str) -> list[Path]:
        """The files that match in the nearest folder that has any."""
        return next(self._matches([pattern]), [])

    def _matches(self, patterns: Sequence[str]) -> Iterator[list[Path]]:
        for pattern in patterns:
            if named := [path for path in self.given if path.is_file() and path.match(pattern)]:
                yield named
        for folder, depth in self._folders():
            for pattern in patterns:
                if found := files_at(folder, depth, pattern):
                    yield found

    def _folders(self) -> Iterator[tuple[Path, int]]:
        yield from _levels(self.given)
        yield self.checkpoint.parent, 0
        yield from _levels([self.source])


def files_at(folder: Path, depth: int, pattern: str) -> list[Path]:
    """Matching files exactly `depth` folders down, without hidden files and archive clutter."""
    return sorted(
        path
        for path in folder.glob("*/" * depth + pattern)
        if path.is_file() and not any(map(is_clutter, path.relative_to(folder).parts))
    )


def is_clutter(name: str) -> bool:
    return name.startswith((".", "__MACOSX"))


def _levels(places: Sequence[Path]) -> Iterator[tuple[Path, int]]:
    return ((place, depth) for place in places if place.is_dir() for depth in range(SEARCH_DEPTH))
