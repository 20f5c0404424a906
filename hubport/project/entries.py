"""The options of one model in hubport.yaml, which are named as the flags are."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from hubport.document import Item, did_you_mean
from hubport.errors import UsageError
from hubport.location import scheme_of
from hubport.recipe import NO_TOKENIZER, CardOptions, Delivery, Options, Recipe, flag_name
from hubport.reference.workers.wire import names_a_file

_LISTS = {"also", "base-model", "datasets", "labels", "language", "metadata", "tags", "drop"}
_WORKFLOW_KEYS = ("runs-on", "requirements")
CARD_KEYS = {flag_name(name): name for name in CardOptions.model_fields}
_FOR_ONE_RUN = ("dry_run", "fingerprint", "again")
_DELIVERY_KEYS = {flag_name(f): f for f in Delivery.model_fields if f not in _FOR_ONE_RUN}
_RECIPE_KEYS = {flag_name(name): name for name in Recipe.model_fields if name != "verify"}
KEYS = ("from", *_RECIPE_KEYS, "no-verify", "license", "language", *_DELIVERY_KEYS, *_WORKFLOW_KEYS)


@dataclass(frozen=True)
class NamedSource:
    location: str
    sha256: str | None = None

    @classmethod
    def read(cls, item: Item) -> Self:
        options = item.mapping(("from", "sha256")) if item.is_mapping else {"from": item}
        if "from" not in options:
            raise item.mistake("a source needs `from`")
        if scheme_of(options["from"].text()) == "named":
            raise item.mistake("a source cannot name another")
        given = options.get("sha256")
        sha256 = _checked(Recipe, "sha256", given, given.text()) if given else None
        return cls(_location(options["from"]), sha256)


@dataclass
class Entry:
    """Only what was written, so that defaults, entries and flags can be laid over each other."""

    source: str | None = None
    recipe: dict[str, Any] = field(default_factory=dict)
    delivery: dict[str, Any] = field(default_factory=dict)
    workflow: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def read(cls, item: Item, sources: Mapping[str, NamedSource]) -> Self:
        entry = cls()
        for key, value in item.mapping(KEYS).items():
            if key in ("from", "tokenizer"):
                _check_names(value, sources)
            entry._take(key, value)
        return entry

    def over(self, base: "Entry") -> "Entry":
        recipe = base.recipe | self.recipe
        for key in (
            base.recipe.keys() & self.recipe.keys() & {"set", "generation", "rename", "card"}
        ):
            recipe[key] = base.recipe[key] | self.recipe[key]
        if self.source and base.source and "sha256" not in self.recipe:
            recipe.pop("sha256", None)  # that is the hash of the other source
        return Entry(
            self.source or base.source,
            recipe,
            base.delivery | self.delivery,
            base.workflow | self.workflow,
        )

    def _take(self, key: str, item: Item) -> None:
        if key == "from":
            self.source = _location(item)
        elif key == "card":
            for name, value in item.mapping(CARD_KEYS).items():
                self._take_card(name, value)
        elif key in CARD_KEYS:
            self._take_card(key, item)
        elif key == "no-verify":
            self.recipe["verify"] = not _checked(Recipe, "verify", item, item.text())
        elif key in _WORKFLOW_KEYS:
            labels = [each.text() for each in item.sequence()]
            self.workflow[key] = labels[0] if len(labels) == 1 else labels
        elif key in _DELIVERY_KEYS:
            name = _DELIVERY_KEYS[key]
            self.delivery[name] = _checked(Delivery, name, item, item.text())
        else:
            name = _RECIPE_KEYS[key]
            self.recipe[name] = _checked(Recipe, name, item, _value(key, item))

    def _take_card(self, key: str, item: Item) -> None:
        name = CARD_KEYS[key]
        if name in self.recipe.get("card", {}):
            raise item.mistake(f"{key} is given twice, under `card` and beside it")
        value = _checked(CardOptions, name, item, _value(key, item))
        self.recipe.setdefault("card", {})[name] = value


def _value(key: str, item: Item) -> Any:
    folder = item.file.parent
    match key:
        case "set" | "generation":
            return {name: value.typed() for name, value in item.mapping().items()}
        case "tokenizer":
            return [_tokenizer(each) for each in item.sequence()]
        case "class" | "inputs":
            return _user_code(item.text(), folder)
        case "widget" | "results":
            return [each.typed() if each.is_mapping else each.text() for each in item.sequence()]
        case "plugin" | "files":
            return [folder / each.text() for each in item.sequence()]
        case "rename":
            return {old: new.text() for old, new in item.mapping().items()}
        case "base":
            return _tokenizer(item)
        case "template" | "readme" | "mapping" | "user-dir" | "texts" | "keep-failed":
            return folder / item.text()
        case "reference-python":
            return folder / item.text() if "/" in item.text() else item.text()
    return _texts(item) if key in _LISTS else item.text()


def _texts(item: Item) -> list[str]:
    values = [each.text() for each in item.sequence()]
    is_written_as_flag = len(values) == 1 and item.sequence()[0] is item
    return [part.strip() for part in values[0].split(",")] if is_written_as_flag else values


def _checked(options: type[Options], name: str, item: Item, value: Any) -> Any:
    try:
        return getattr(options(**{name: value}), name)
    except UsageError as invalid:
        raise item.mistake(invalid.message.removeprefix("--"), hint=invalid.hint) from None


def _location(item: Item) -> str:
    text = item.text()
    return text if scheme_of(text) else str(item.file.parent / Path(text).expanduser())


def _tokenizer(item: Item) -> str:
    """`org/name` is a Hub repo, unless such a path lies beside the file."""
    text = item.text()
    is_path = (item.file.parent / text).exists() or text.count("/") != 1 or text.startswith(".")
    return _location(item) if is_path and text != NO_TOKENIZER else text


def _user_code(name: str, folder: Path) -> str:
    module, _, attribute = name.rpartition(":")
    if names_a_file(name):
        return str(folder / name)
    return f"{folder / module}.py:{attribute}" if (folder / f"{module}.py").is_file() else name


def _check_names(item: Item, sources: Mapping[str, NamedSource]) -> None:
    for each in item.sequence():
        name = each.text().removeprefix("named:")
        if scheme_of(each.text()) == "named" and name not in sources:
            raise each.mistake(f"no source is named {name}", hint=did_you_mean(name, sources))
