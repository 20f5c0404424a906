"""One job's options, whether they come from flags, from hubport.yaml or from Python."""

import json
import re
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

import yaml
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    JsonValue,
    ValidationError,
)

from hubport.bounded_yaml import AliasError, BoundedLoader
from hubport.errors import UsageError
from hubport.location import public_form, scheme_of

StorageDtype = Literal["float32", "float16", "bfloat16"]

NO_TOKENIZER = "none"
MODEL_FLAGS = {
    "task",
    "part",
    "labels",
    "set",
    "as_family",
    "drop",
    "rename",
    "weights",
    "average",
    "generation",
}
"""The options that say which model is meant, and that hold no path."""
_SET_BY_FLAG = {
    "architectures": "--task",
    "dtype": "--dtype",
    "id2label": "--labels",
    "label2id": "--labels",
}
"""Config keys that `--set` may not touch, because other things must change with them."""
_UNITS = {"": 1, "K": 10**3, "M": 10**6, "G": 10**9, "KI": 2**10, "MI": 2**20, "GI": 2**30}


def typed_yaml(written: str) -> Any:
    """The value of a `--set`."""
    try:
        value = yaml.load(written, _ValueLoader)
    except AliasError as error:
        raise ValueError(error.problem) from None
    except (yaml.YAMLError, RecursionError):
        raise ValueError("the value is not valid YAML") from None
    return {str(key): item for key, item in value.items()} if isinstance(value, dict) else value


class _ValueLoader(BoundedLoader):
    """YAML 1.1 reads 1e-5 as text, which no one who types it means."""


_ValueLoader.add_implicit_resolver(
    "tag:yaml.org,2002:float", re.compile(r"[-+]?(\d+\.?\d*|\.\d+)[eE][-+]?\d+$"), "-+.0123456789"
)


def bytes_in(size: str) -> int:
    match = re.fullmatch(r"(\d+(?:\.\d+)?) ?([KMG]I?)?B?", size.strip().upper())
    if match is None:
        raise ValueError(f"{size!r} is not a size such as 500MB or 5GB")
    return int(float(match[1]) * _UNITS[match[2] or ""])


def _as_bytes(size: object) -> object:
    return bytes_in(size) if isinstance(size, str) else size


def _distinct(labels: tuple[str, ...]) -> tuple[str, ...]:
    if "" in labels or len(set(labels)) < len(labels):
        raise ValueError("each label needs a name of its own")
    return labels


def _settable(overrides: dict[str, JsonValue]) -> dict[str, JsonValue]:
    for key in overrides.keys() & _SET_BY_FLAG.keys():
        raise ValueError(f"{key} is set by {_SET_BY_FLAG[key]}")
    json.dumps(overrides, allow_nan=False)
    return overrides


def _written_as(pattern: str, expected: str) -> AfterValidator:
    def check(text: str) -> str:
        if not re.fullmatch(pattern, text):
            raise ValueError(f"expected {expected}, not {text!r}")
        return text

    return AfterValidator(check)


_ClassName = Annotated[str, _written_as(r".+:\w[\w.]*", "module:Class or file.py:Class")]
_Device = Annotated[str, _written_as(r"auto|cpu|cuda(:\d+)?", "auto, cpu, cuda or cuda:N")]
_Sha256 = Annotated[str, AfterValidator(str.lower), _written_as(r"[0-9a-f]{64}", "64 hex digits")]


def flag_name(field: str) -> str:
    """Without its dashes, which is also its key in hubport.yaml."""
    return field.removeprefix("model_").removesuffix("_family").replace("_", "-")


def _inner_key(fault: Mapping[str, Any]) -> str:
    """The key inside an option that a fault is about, where its message does not name it."""
    is_inner = fault["type"] in ("missing", "extra_forbidden") and len(fault["loc"]) > 1
    return f"{fault['loc'][-1]}: " if is_inner else ""


class Options(BaseModel):
    """Validated options. A bad one is a `UsageError` that names its flag."""

    model_config = ConfigDict(frozen=True, extra="forbid", protected_namespaces=())

    def __init__(self, **options: object) -> None:
        try:
            super().__init__(**options)
        except ValidationError as invalid:
            faults = (
                f"--{flag_name(str(fault['loc'][0]))}: {_inner_key(fault)}"
                + fault["msg"].removeprefix("Value error, ")
                for fault in invalid.errors()
            )
            raise UsageError("; ".join(faults)) from None


class Result(BaseModel):
    """One figure of an evaluation, as the author measured it."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    dataset: str
    metric: str
    value: int | float
    config: str | None = None
    split: str | None = None


class CardOptions(Options):
    """What only the author knows of the card."""

    license: str | None = None
    license_name: str | None = None
    license_link: str | None = None
    language: tuple[str, ...] = ()
    tags: tuple[str, ...] = ()
    base_model: tuple[str, ...] = ()
    datasets: tuple[str, ...] = ()
    pipeline_tag: str | None = None
    widget: tuple[str | dict[str, JsonValue], ...] = ()
    results: tuple[Result, ...] = ()
    collection: str | None = None
    template: Path | None = None
    readme: Path | None = None
    files: tuple[Path, ...] = ()

    def given(self) -> dict[str, JsonValue]:
        """All but the paths."""
        paths = {"template", "readme", "files"}
        return self.model_dump(mode="json", exclude_defaults=True, exclude=paths)


class Recipe(Options):
    """How to convert and verify one checkpoint. Each field is the flag of the same name."""

    sha256: _Sha256 | None = None
    task: str | None = None
    part: str | None = None
    labels: Annotated[tuple[str, ...], AfterValidator(_distinct)] = ()
    set: Annotated[dict[str, JsonValue], AfterValidator(_settable)] = {}
    generation: dict[str, JsonValue] = {}
    tokenizer: tuple[str, ...] = ()
    plugin: tuple[Path, ...] = ()
    as_family: str | None = None
    """`--as`"""
    drop: tuple[str, ...] = ()
    rename: dict[str, str] = {}
    mapping: Path | dict[str, JsonValue] | None = None
    """The file, or its content."""
    user_dir: Path | None = None
    weights: Literal["ema"] | None = None
    average: bool = False
    base: str | None = None
    model_class: _ClassName | None = None
    """`--class`"""
    inputs: str | None = None
    metadata: tuple[str, ...] = ()
    dtype: StorageDtype | None = None
    max_shard_size: Annotated[int, BeforeValidator(_as_bytes), Field(gt=0)] = 5 * 10**9
    also: tuple[Literal["tf"], ...] = ()
    verify: bool = True
    device: _Device = "auto"
    reference_python: Path | None = None
    texts: Path | None = None
    publish_texts: bool = False
    keep_failed: Path | None = None
    card: CardOptions = CardOptions()

    @property
    def wants_tokenizer(self) -> bool:
        return NO_TOKENIZER not in self.tokenizer

    def as_flags(self, fields: Collection[str]) -> Iterator[str]:
        """Those of these `fields` that are set, as a user would type them."""
        for name, value in self.model_dump(
            mode="json", include={*fields}, exclude_defaults=True
        ).items():
            flag = f"--{flag_name(name)}"
            match value:
                case True:
                    yield flag
                case dict() if name == "mapping":  # as hubport.json has it, without its file
                    yield f"{flag}=FILE"
                case dict():
                    written = str if name == "rename" else json.dumps
                    yield from (f"{flag}={key}={written(item)}" for key, item in value.items())
                case list() if name != "labels":
                    yield from (
                        f"{flag}={public_form(item) if scheme_of(item) else item}" for item in value
                    )
                case _:
                    yield f"{flag}={','.join(value) if name == 'labels' else value}"


class Delivery(Options):
    """How a model reaches the Hub. Each field is the `publish` flag of the same name."""

    direct: bool = False
    private: bool = False
    tag: str | None = None
    dry_run: bool = False
    replace: bool = False
    allow_unverified: bool = False
    fingerprint: bool = False
    again: bool = False
    message: (
        Annotated[str, _written_as(r"\S.{2,199}", "one line of 3 to 200 characters")] | None
    ) = None
