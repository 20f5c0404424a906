"""Files by name, whose content may be left to make until it is read."""

from collections.abc import Callable, Iterator, Mapping, MutableMapping
from functools import cache, partial
from typing import Any

Contents = Mapping[str, bytes]


class Files(MutableMapping[str, bytes]):
    """A large tokenizer takes seconds: `inspect` never makes it."""

    def __init__(self) -> None:
        self._makers: dict[str, Callable[[], bytes]] = {}

    @classmethod
    def later(cls, names: tuple[str, ...], make: Callable[[], Contents]) -> "Files":
        files, made = cls(), cache(make)
        files._makers = {name: partial(lambda name: made()[name], name) for name in names}
        return files

    def update(self, other: Any = (), /, **contents: bytes) -> None:
        if isinstance(other, Files):
            self._makers |= other._makers
        else:
            super().update(other, **contents)

    def __getitem__(self, name: str) -> bytes:
        return self._makers[name]()

    def __setitem__(self, name: str, content: bytes) -> None:
        self._makers[name] = lambda: content

    def __delitem__(self, name: str) -> None:
        del self._makers[name]

    def __contains__(self, name: object) -> bool:
        return name in self._makers

    def __iter__(self) -> Iterator[str]:
        return iter(self._makers)

    def __len__(self) -> int:
        return len(self._makers)
