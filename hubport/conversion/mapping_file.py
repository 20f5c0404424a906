"""`--mapping`: a family, settings and edits as YAML data. Each mistake in it has its line."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import yaml

from hubport.document import Item
from hubport.errors import HubportError, UsageError
from hubport.mapping.edits import Edits, describe_drop, describe_rename
from hubport.mapping.names import check_wildcards
from hubport.mapping.steps import OPERATIONS, Step
from hubport.recipe import Recipe

KEYS = ("extends", "rename", "operations", "drop", "set")
OPTIONS: Mapping[str, Sequence[str]] = {
    "transpose": (),
    "permute": ("axes",),
    "reshape": ("shape",),
    "slice": ("axis", "start", "stop"),
    "split": ("into", "axis", "sizes", "groups"),
    "concatenate": ("into", "axis"),
}
_REQUIRED = {"axes", "shape", "into"}
_LISTS = {"axes", "shape", "sizes"}
_LEAST = {"shape": -1, "start": 0, "stop": 1, "sizes": 1, "groups": 1}


@dataclass(frozen=True)
class MappingFile:
    sections: Mapping[str, Item]

    @classmethod
    def read(cls, mapping: Path | Mapping[str, Any]) -> Self:
        """From the file, or from its content as hubport.json records it."""
        if isinstance(mapping, Path):
            return cls(Item.read(mapping).mapping(KEYS))
        text = yaml.safe_dump(dict(mapping), sort_keys=False)
        return cls(Item.parse(text.encode(), Path("the recorded mapping")).mapping(KEYS))

    def under(self, recipe: Recipe) -> Recipe:
        """The recipe with the file's family and settings, where no flag gives others."""
        options = {"as_family": recipe.as_family or self._family, "set": self._set | recipe.set}
        return recipe.model_copy(update={key: value for key, value in options.items() if value})

    def edits_under(self, flags: Edits) -> Edits:
        """The file's edits, together with those of the `flags`, which win."""
        renames, places = {}, {}
        for old, item in self._entries("rename").items():
            renames[old] = new = "" if item.node.value == "" and not item.is_null else item.text()
            _check_wildcards(item, old, new)
            places[describe_rename(old, new)] = item.place
        steps = [_step(item) for item in self._items("operations")]
        for step, item in zip(steps, self._items("operations"), strict=True):
            places[str(step)] = item.place
        drops = [item.text() for item in self._items("drop")]
        places |= {describe_drop(item.text()): item.place for item in self._items("drop")}
        parts = self._family, renames, [*map(_as_written, steps)], drops, self._set
        return Edits(
            renames | dict(flags.renames),
            tuple(dict.fromkeys((*drops, *flags.drops))),
            tuple(steps),
            places=places,
            file={key: part for key, part in zip(KEYS, parts, strict=True) if part},
        )

    @contextmanager
    def blamed(self, flags: Recipe) -> Iterator[None]:
        """Give its line to an error about a flag that the file stands for."""
        items = {f"--set {k}": v for k, v in self._entries("set").items() if k not in flags.set}
        if self._family and not flags.as_family:
            items[f"--as {self._family}"] = self.sections["extends"]
        try:
            yield
        except HubportError as error:
            for flag, item in items.items():
                if error.message.startswith((f"{flag} ", f"{flag}:", f"{flag}=")):
                    error.message = f"{item.place}: {error.message}"
            raise

    @property
    def _family(self) -> str | None:
        return self.sections["extends"].text() if "extends" in self.sections else None

    @property
    def _set(self) -> dict[str, Any]:
        settings: dict[str, Any] = {}
        for key, item in self._entries("set").items():
            value = item.typed()
            try:
                settings |= Recipe(set={key: value}).set
            except UsageError as invalid:
                raise item.mistake(invalid.message.removeprefix("--")) from None
        return settings

    def _entries(self, key: str) -> dict[str, Item]:
        return self.sections[key].mapping() if key in self.sections else {}

    def _items(self, key: str) -> list[Item]:
        return self.sections[key].sequence() if key in self.sections else []


@contextmanager
def with_mapping(recipe: Recipe) -> Iterator[Recipe]:
    """The recipe as if its mapping file's `extends` were `--as`, and its settings `--set`."""
    if recipe.mapping is None:
        yield recipe
        return
    file = MappingFile.read(recipe.mapping)
    with file.blamed(recipe):
        yield file.under(recipe)


def mapping_text(
    content: Mapping[str, Any],
    header: Sequence[str] = (),
    comments: Mapping[str, str] | None = None,
) -> str:
    """A mapping file with this `content`, whose keys are among `KEYS`.

    The `header` opens it. Each of the `comments` stands above the section, the old name, the glob
    or the setting that is its key.
    """

    def remarks(key: str, indent: str = "") -> list[str]:
        return [indent + line for line in _comment((comments or {}).get(key, ""))]

    lines = [line for paragraph in header for line in _comment(paragraph) or ["#"]]
    for key in (key for key in KEYS if content.get(key)):
        section = content[key]
        lines += ["", *remarks(key)]
        if isinstance(section, str):
            lines.append(f"{key}: {_inline(section)}")
            continue
        lines.append(f"{key}:")
        for each in section:
            is_entry = isinstance(section, Mapping)
            text = (
                f"{_inline(each)}: {_inline(section[each])}" if is_entry else f"- {_inline(each)}"
            )
            lines += [*remarks(str(each), "  "), f"  {text}"]
    return "\n".join(lines).lstrip("\n") + "\n"


def _inline(value: Any) -> str:
    if isinstance(value, str) and not value.isprintable():
        return json.dumps(value)
    return yaml.safe_dump([value], default_flow_style=True, sort_keys=False, width=2**20)[1:-2]


def _comment(text: str) -> list[str]:
    """Names come from the checkpoint, and no character in one may end the comment."""
    return ["# " + "".join(c if c.isprintable() else " " for c in s) for s in text.splitlines()]


def _step(item: Item) -> Step:
    written = item.mapping([*OPERATIONS, *dict.fromkeys(o for n in OPTIONS.values() for o in n)])
    kinds = [key for key in written if key in OPERATIONS]
    if len(kinds) != 1:
        raise item.mistake("expected one operation", hint=f"choose from {', '.join(OPERATIONS)}")
    (kind,) = kinds
    given = item.mapping([kind, *OPTIONS[kind]])
    for key in _REQUIRED.intersection(OPTIONS[kind]) - given.keys():
        raise item.mistake(f"{kind} needs `{key}`")
    sources = _names(given.pop(kind), several=kind == "concatenate")
    targets = _names(given.pop("into"), several=kind == "split") if "into" in given else sources
    for name in (*sources, *targets):
        _check_wildcards(item, sources[0], name)
    options = {key: _numbers(key, value) for key, value in given.items()}
    if "sizes" in given and len(given["sizes"].sequence()) != len(targets):
        raise given["sizes"].mistake(f"expected a size for each of the {len(targets)} parts")
    return Step(kind, sources, targets, options)


def _as_written(step: Step) -> dict[str, Any]:
    def names(some: Sequence[str]) -> Any:
        return list(some) if len(some) > 1 else some[0]

    into = {"into": names(step.targets)} if "into" in OPTIONS[step.kind] else {}
    return {step.kind: names(step.sources), **into, **step.options}


def _names(item: Item, *, several: bool) -> list[str]:
    if not several:
        return [item.text()]
    if len(names := [each.text() for each in item.sequence()]) < 2:
        raise item.mistake("expected two names or more")
    return names


def _numbers(key: str, item: Item) -> int | list[int]:
    def whole(each: Item) -> int:
        if type(number := each.typed()) is not int or abs(number) >= 2**31:
            raise each.mistake(f"{key} takes whole numbers")
        if number < _LEAST.get(key, number):
            raise each.mistake(f"{key} takes numbers from {_LEAST[key]} up")
        return number

    return [whole(each) for each in item.sequence()] if key in _LISTS else whole(item)


def _check_wildcards(item: Item, old: str, new: str) -> None:
    try:
        check_wildcards(old, new)
    except ValueError as fault:
        raise item.mistake(str(fault)) from None
