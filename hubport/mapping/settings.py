"""Config values, each with a record of where it came from."""

import math
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Any, Literal

from hubport.errors import Refusals, UsageError

Origin = Literal["checkpoint", "shape", "graph", "architecture", "user", "assumed"]
"""`architecture` is for what the original's code fixes, whatever the checkpoint says."""


@dataclass(frozen=True)
class Setting:
    value: Any
    origin: Origin


class Settings(Mapping[str, Any]):
    """The target's config. `--set` wins over everything but the tensors' own shapes."""

    def __init__(self, overrides: Mapping[str, Any], refusals: Refusals) -> None:
        self.recorded = {key: Setting(value, "user") for key, value in overrides.items()}
        self._overrides = overrides
        self._refusals = refusals
        self.known: set[str] = set()
        """The keys that the family records, or reads as a switch."""
        self.switches: Collection[str] = ()
        """The keys that the family declares as its switches."""
        self.overruled: set[str] = set()
        """The keys for which the user replaced a value that was not merely assumed."""

    def record(self, origin: Origin, /, **values: Any) -> None:
        """Put `values` into config.json, and remember their `origin` for hubport.json."""
        self.known.update(values)
        for key, value in values.items():
            if key not in self._overrides and holds_nan(value):
                self._refusals.add(
                    f"{key} is NaN, which JSON cannot hold", hint=f"give a value with --set {key}=…"
                )
            if key not in self._overrides:
                self.recorded[key] = Setting(value, origin)
            elif origin == "shape" and self[key] != value:
                self._refusals.add(f"--set {key}={self[key]} contradicts the tensors ({value})")
                self.recorded[key] = Setting(value, origin)
            else:
                _check_kind(key, self[key], like=value)
                if origin != "assumed" and self[key] != value:
                    self.overruled.add(key)

    def switch(self, key: str) -> bool | None:
        """What `--set` says of a switch that belongs elsewhere than in the config, if anything."""
        if key not in self.switches:
            raise LookupError(f"the family reads the switch {key}, and does not declare it")
        self.known.add(key)
        self.recorded.pop(key, None)
        flag: bool | None = self._overrides.get(key)
        if flag is not None:
            _check_kind(key, flag, like=True)
        return flag

    def nested(self, keys: Collection[str]) -> "Settings":
        """Those of a config inside this one, to which the user's values for these `keys` go."""
        given = {key: self._overrides[key] for key in keys if key in self._overrides}
        self.known.update(given)
        self.recorded = {key: each for key, each in self.recorded.items() if key not in given}
        return Settings(given, self._refusals)

    @property
    def unknown_overrides(self) -> list[str]:
        return [key for key in self._overrides if key not in self.known]

    def check_spelling(self) -> None:
        """Any key may be set, but one that is a slip away from a recorded key would do nothing."""
        for key in self.unknown_overrides:
            if nearest := get_close_matches(key, self.known, n=1, cutoff=0.9):
                raise UsageError(
                    f"--set {key}: no such setting", hint=f"did you mean {nearest[0]}?"
                )

    def __getitem__(self, key: str) -> Any:
        return self.recorded[key].value

    def __iter__(self) -> Iterator[str]:
        return iter(self.recorded)

    def __len__(self) -> int:
        return len(self.recorded)


def holds_nan(value: Any) -> bool:
    if isinstance(value, dict | list):
        return any(map(holds_nan, value.values() if isinstance(value, dict) else value))
    return isinstance(value, float) and math.isnan(value)


def _check_kind(key: str, value: Any, *, like: Any) -> None:
    allowed = (int, float) if isinstance(like, float) else (type(like),)
    if like is not None and type(value) not in allowed:
        raise UsageError(f"--set {key}: {value!r} is not the same kind of value as {like!r}")
