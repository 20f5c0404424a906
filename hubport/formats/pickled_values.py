"""What a pickled call turns into, a plain value or an inert stand-in, and how large it may be."""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from itertools import chain
from typing import Any

import numpy as np

MAX_KEY_PARTS = 100
"""Values in one dict key or set member, counting through nested tuples."""
MAX_KEY_BITS = 64
"""Longer integers can be chosen to share one hash, which makes a dict quadratic."""

Rules = Mapping[str, Callable[..., object]]
"""For the name of a pickled global, our own function that stands for a call of it."""
MAX_NESTING = 100
MAX_VALUES = 5_000_000
CHARACTERS_PER_VALUE = 128

_CONTAINERS = (dict, list, tuple, set, frozenset)


class PickleError(Exception):
    """The pickle cannot be read. The message says why."""


class PickleLimitError(PickleError):
    """The pickle may be valid, but it is larger than any checkpoint's."""


@dataclass(eq=False, repr=False, slots=True)
class StandIn:
    """A record of how a pickle would have made an object. It may be part of a cycle."""

    name: str
    """The class or function, as in `argparse.Namespace`."""
    args: tuple[Any, ...] = ()
    kwargs: dict[Any, Any] = field(default_factory=dict)
    state: Any = None
    """What `__setstate__` would have been given: for most classes, a dict of attributes."""
    dict_items: dict[Any, Any] = field(default_factory=dict)
    list_items: list[Any] = field(default_factory=list)
    called: bool = True
    """False if this is the global itself, such as `torch.float16` or a class, and not a result."""

    def __repr__(self) -> str:
        return f"<stand-in for {self.name}{'(...)' if self.called else ''}>"


def checked_key(key: object) -> object:
    """Hashing a tuple recurses with no guard, so a deep enough one would crash the process."""
    parts = [key]
    for part in parts:
        if isinstance(part, tuple | frozenset):
            parts.extend(part)
            if len(parts) > MAX_KEY_PARTS:
                raise ValueError(f"a key has more than {MAX_KEY_PARTS} parts")
        elif isinstance(part, int) and part.bit_length() > MAX_KEY_BITS:
            raise ValueError(f"a key has more than {MAX_KEY_BITS} bits")
    return key


def text_from_python2(raw: bytes) -> str:
    """Python 2 strings hold text or binary data. This decoding loses neither."""
    return raw.decode("utf-8", "surrogateescape")


def _dict(pairs: Iterable[tuple[object, object]] = ()) -> dict[object, object]:
    if isinstance(pairs, dict):
        return dict(pairs)
    return {checked_key(key): value for key, value in pairs}


def _set(members: Iterable[object] = ()) -> set[object]:
    return set(map(checked_key, members))


def _bytes(content: object = b"", encoding: object = None) -> bytes:
    match content, encoding:
        case bytes() as raw, None:
            return raw
        case str() as text, "latin1" | "latin-1":
            return text.encode("latin-1")
    raise ValueError("bytes are spelled in an unknown way")


def _numpy_scalar(dtype: object, raw: object) -> object:
    if isinstance(raw, str):
        raw = raw.encode("utf-8", "surrogateescape")
    match dtype, raw:
        case StandIn("numpy.dtype", (str(code), *_), state=(_, "<" | ">" | "|" as order, *_)), _:
            if raw == b"" and code in ("U0", "S0"):
                return "" if code == "U0" else b""
            if isinstance(raw, bytes) and re.fullmatch(r"b1|[iuf][1248]|c8|c16|[US]\d+", code):
                return np.frombuffer(raw, order + code).item()
    return StandIn("numpy.core.multiarray.scalar", (dtype, raw))


def _old_style_instance(cls: object, _base: object, content: object) -> StandIn:
    """Before protocol 2, this is how every instance of a class was made."""
    if not isinstance(cls, StandIn):
        raise TypeError("an instance has no class")
    return StandIn(cls.name, () if content is None else (content,))


PLAIN_VALUES: Rules = {
    "_codecs.encode": _bytes,
    "builtins.bytearray": _bytes,
    "builtins.bytes": _bytes,
    "builtins.complex": complex,
    "builtins.dict": _dict,
    "builtins.frozenset": lambda members=(): frozenset(_set(members)),
    "builtins.list": list,
    "builtins.set": _set,
    "builtins.tuple": tuple,
    "collections.OrderedDict": _dict,
    "collections.defaultdict": lambda _factory=None: {},
    "copyreg._reconstructor": _old_style_instance,
    "numpy._core.multiarray.scalar": _numpy_scalar,
    "numpy.core.multiarray.scalar": _numpy_scalar,
}


def check_unfolded(saved: object) -> None:
    """Refuse what is too large to walk or print, in one visit to each container.

    A list that holds the one before it twice, a hundred times over, takes 600 bytes of pickle and
    has 2**100 items. Stand-ins may form cycles, so each counts as one value and is measured apart.
    """
    measure = _Measure()
    measure.of(saved, 0)
    while measure.waiting:
        one = measure.waiting.pop()
        for part in (one.args, one.kwargs, one.state, one.dict_items, one.list_items):
            measure.of(part, 0)


class _Measure:
    def __init__(self) -> None:
        self.waiting: list[StandIn] = []
        self._known: dict[int, tuple[int, int]] = {}

    def of(self, value: Any, depth: int) -> tuple[int, int]:
        """The number of values, and of levels."""
        if isinstance(value, str | bytes):
            return 1 + len(value) // CHARACTERS_PER_VALUE, 0
        if isinstance(value, StandIn) and id(value) not in self._known:
            self._known[id(value)] = 1, 0
            self.waiting.append(value)
        if not (isinstance(value, _CONTAINERS) and value):
            return 1, 0
        if id(value) not in self._known:
            _require_shallow(depth + 1)  # which also ends a cycle
            items = chain(value, value.values()) if isinstance(value, dict) else value
            self._known[id(value)] = self._of_all(items, depth + 1)
        return self._known[id(value)]

    def _of_all(self, items: Iterable[object], depth: int) -> tuple[int, int]:
        total = levels = 1
        for item in items:
            count, below = self.of(item, depth)
            total, levels = total + count, max(levels, below + 1)
        _require_shallow(levels)
        if total > MAX_VALUES:
            raise PickleLimitError(f"it unfolds to more than {MAX_VALUES:,} values")
        return total, levels


def _require_shallow(levels: int) -> None:
    if levels > MAX_NESTING:
        raise PickleLimitError(f"it is nested more than {MAX_NESTING} deep")
