"""Finding the files that go with a checkpoint, such as its vocabulary."""

import atexit
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from hubport.conversion.file_kinds import Kind, by_side, kind_of
from hubport.errors import SourceError
from hubport.scratch import scratch_folder
from hubport.tokenization.text import are_alike

SEARCH_DEPTH = 4
HOW_TO_SUPPLY = "name it with --tokenizer, or pass --tokenizer none to convert the weights alone"
_BYTE_PAIRS = {Kind.ENCODER, Kind.MERGES}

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
    base: Path | None = None
    """The folder of `--base`, which is also the last of `given`."""

    def find(self, *patterns: str) -> Path | None:
        """The nearest file that matches one of the globs, earlier globs first.

        A file that `--tokenizer` names also matches if one of them is a usual name of its kind.
        """
        for matches in self._matches(patterns):
            first, *others = matches
            if not all(are_alike(first, other) for other in others):
                raise SourceError(
                    f"cannot tell which of these belongs to {self.checkpoint.name}: "
                    + ", ".join(map(str, matches)),
                    hint="name only the right one with --tokenizer",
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

    def given_of(self, kind: Kind) -> list[Path]:
        """The files of this kind that `--tokenizer` names, in its order."""
        return [path for path, found in self._kinds.items() if found is kind]

    def gathered(self, names: Sequence[str], usual: Collection[str]) -> Path | None:
        """A folder for a library that reads by name, or None if the given files need none.

        It links each given vocabulary under the first free one of `names` that fits its kind. With
        them go the `usual` files of their own folder, or else those beside the checkpoint.
        """
        files = list(self._kinds)
        is_usual = all(path.name in usual and self._kinds[path].fits(path.name) for path in files)
        if is_usual and len({path.parent for path in files}) <= 1:
            return None
        has_settings = files[0].with_name("tokenizer_config.json").is_file()
        home = (files[0] if has_settings else self.checkpoint).parent
        # Any vocabulary there that could be read in place of the given ones stays out.
        given = {self._kinds[path] for path in files}
        kept = _BYTE_PAIRS - given if given & _BYTE_PAIRS else set()
        links = {
            name: home / name
            for name in usual
            if (home / name).is_file() and all(k in kept for k in Kind if k.fits(name))
        }
        for kind in Kind:
            free = [name for name in dict.fromkeys(names) if kind.fits(name)]
            paths = self.given_of(kind)
            links |= dict(zip(free, by_side(paths) if len(paths) == 2 else paths, strict=False))
        stack = ExitStack()
        atexit.register(stack.close)  # the links are read until the manifest has their hashes
        folder = stack.enter_context(scratch_folder("hubport-given-"))
        for name, path in links.items():
            (folder / name).symlink_to(path.absolute())
        return folder

    @cached_property
    def _kinds(self) -> dict[Path, Kind]:
        found = {path: kind_of(path) for path in self.given if path.is_file()}
        return {path: kind for path, kind in found.items() if kind}

    def _matches(self, patterns: Sequence[str]) -> Iterator[list[Path]]:
        wanted = [kind for pattern in patterns for kind in Kind if kind.fits(pattern)]
        # Content outranks a name: `bpe.model` may hold codes.
        misnamed = {path for path, kind in self._kinds.items() if wanted and kind not in wanted}
        files = [path for path in self.given if path.is_file() and path not in misnamed]
        for pattern in patterns:
            if named := [path for path in files if path.match(pattern)]:
                yield named
        yield from filter(None, map(self.given_of, wanted))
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
