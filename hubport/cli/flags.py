"""Flags that several commands share, each declared once."""

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

from typer import Option

import hubport
from hubport.cli.terminal import Terminal
from hubport.errors import UsageError, refuse_windows

Flags = Callable[..., dict[str, Any]]
"""A function whose parameters are flags, and whose result is the `Recipe` fields that they set."""

_MODEL, _STORAGE, _PARITY, _CARD, _BUNDLE = "Model", "Storage", "Parity", "Card", "Bundles"
_VARIANT = "A checkpoint that is nearly a known one"
_CARD_LISTS = ("tags", "base-model", "datasets", "language", "files")
_CARD_ITEMS = ("widget", "results")
"""Lists too, whose items may hold commas: each takes a flag of its own."""
_CARD_KEYS = (
    *("readme", "license", "license-name", "license-link", "pipeline-tag"),
    *(*_CARD_LISTS, *_CARD_ITEMS, "collection", "template"),
)


Config = Annotated[
    Path | None,
    Option(metavar="FILE", help="The project's file. Default: hubport.yaml.", show_default=False),
]

Fingerprint = Annotated[
    bool,
    Option("--fingerprint", help="Record the source and options, for preflight to compare with."),
]


def _flag(panel: str, description: str, *names: str, metavar: str | None = None) -> Any:
    return Option(
        *names, help=description, metavar=metavar, rich_help_panel=panel, show_default=False
    )


Plugins = Annotated[
    list[Path] | None,
    _flag(_MODEL, "A family of your own, which is run. Repeatable.", metavar="FILE.py"),
]


def model(
    sha256: Annotated[
        str | None, _flag(_MODEL, "The hash that the source file must have.", metavar="HEX")
    ] = None,
    task: Annotated[
        str | None,
        _flag(_MODEL, "The head to convert, as a Hub pipeline tag.", metavar="TAG"),
    ] = None,
    part: Annotated[
        str | None, _flag(_MODEL, "Which of several models or heads.", metavar="NAME")
    ] = None,
    labels: Annotated[
        str | None, _flag(_MODEL, "Label names, in the head's order.", metavar="A,B")
    ] = None,
    overrides: Annotated[
        list[str] | None,
        _flag(_MODEL, "Override a config value (YAML). Repeatable.", "--set", metavar="KEY=VALUE"),
    ] = None,
    generation: Annotated[
        list[str] | None,
        _flag(_MODEL, "A default for generate (YAML). Repeatable.", metavar="KEY=VALUE"),
    ] = None,
    tokenizer: Annotated[
        list[str] | None,
        _flag(
            _MODEL, "Where the vocabulary files are, or 'none'. Repeatable.", metavar="PATH_OR_ID"
        ),
    ] = None,
    plugin: Plugins = None,
    metadata: Annotated[
        list[str] | None, _flag(_BUNDLE, "A metadata entry to publish. Repeatable.", metavar="KEY")
    ] = None,
    dtype: Annotated[
        str | None,
        _flag(_STORAGE, "float32, float16 or bfloat16. Default: the source's.", metavar="NAME"),
    ] = None,
) -> dict[str, Any]:
    return {
        "sha256": sha256,
        "task": task,
        "part": part,
        "labels": None if labels is None else [label.strip() for label in labels.split(",")],
        "set": overrides and dict(_assignment("--set", each) for each in overrides),
        "generation": generation and dict(_assignment("--generation", each) for each in generation),
        "tokenizer": tokenizer,
        "plugin": plugin,
        "metadata": metadata,
        "dtype": dtype,
    }


def variant(
    as_family: Annotated[
        str | None, _flag(_VARIANT, "Treat it as this family.", "--as", metavar="FAMILY")
    ] = None,
    drop: Annotated[
        list[str] | None, _flag(_VARIANT, "Tensors to leave out. Repeatable.", metavar="GLOB")
    ] = None,
    rename: Annotated[
        list[str] | None, _flag(_VARIANT, "Other names for tensors. Repeatable.", metavar="OLD=NEW")
    ] = None,
    mapping: Annotated[
        Path | None, _flag(_VARIANT, "A family, renames, drops and more, as YAML.", metavar="FILE")
    ] = None,
    user_dir: Annotated[
        Path | None, _flag(_VARIANT, "A plug-in of the original, which is run.", metavar="DIR")
    ] = None,
    weights: Annotated[
        str | None, _flag(_VARIANT, "'ema' takes the moving average.", metavar="NAME")
    ] = None,
    average: Annotated[
        bool, _flag(_VARIANT, "Take the mean of the steps in SOURCE.", "--average")
    ] = False,
    base: Annotated[
        str | None, _flag(_VARIANT, "A bare state dict's config and tokenizer.", metavar="MODEL")
    ] = None,
) -> dict[str, Any]:
    return {
        "as_family": as_family,
        "drop": drop,
        "rename": rename and dict(_pair("--rename", each, "OLD=NEW") for each in rename),
        "mapping": mapping,
        "user_dir": user_dir,
        "weights": weights,
        "average": average or None,
        "base": base,
    }


def parity(
    device: Annotated[
        str | None, _flag(_PARITY, "auto, cpu, cuda or cuda:N. Default: auto.", metavar="NAME")
    ] = None,
    reference_python: Annotated[
        Path | None, _flag(_PARITY, "Run the original in this Python instead.", metavar="PATH")
    ] = None,
    texts: Annotated[
        Path | None,
        _flag(
            _PARITY,
            "Also compare on your own texts, or a folder of sounds or pictures.",
            metavar="FILE",
        ),
    ] = None,
    publish_texts: Annotated[
        bool, _flag(_PARITY, "Show those and their results in the card.", "--publish-texts")
    ] = False,
    model_class: Annotated[
        str | None, _flag(_BUNDLE, "The class to verify with.", "--class", metavar="MODULE:CLASS")
    ] = None,
    inputs: Annotated[
        str | None, _flag(_BUNDLE, "What to run it on.", metavar="FILE|MODULE:FUNCTION")
    ] = None,
) -> dict[str, Any]:
    return {
        "device": device,
        "reference_python": reference_python,
        "texts": texts,
        "publish_texts": publish_texts or None,
        "model_class": model_class,
        "inputs": inputs,
    }


def writing(
    max_shard_size: Annotated[
        str | None, _flag(_STORAGE, "The largest weights file. Default: 5GB.", metavar="SIZE")
    ] = None,
    also: Annotated[
        list[str] | None, _flag(_STORAGE, "'tf' writes a tf_model.h5 too.", metavar="FORMAT")
    ] = None,
    no_verify: Annotated[
        bool, _flag(_PARITY, "Skip parity; the verdict is 'unverified'.", "--no-verify")
    ] = False,
    keep_failed: Annotated[
        Path | None, _flag(_PARITY, "Keep the folder here if it fails.", metavar="DIR")
    ] = None,
    licence: Annotated[
        str | None, _flag(_CARD, "The licence, such as mit.", "--license", metavar="ID")
    ] = None,
    language: Annotated[
        list[str] | None, _flag(_CARD, "An ISO 639 code. Repeatable.", metavar="CODE")
    ] = None,
    card: Annotated[
        list[str] | None,
        _flag(_CARD, f"One of {', '.join(_CARD_KEYS)}. Repeatable.", metavar="KEY=VALUE"),
    ] = None,
) -> dict[str, Any]:
    entries = [*(card or ()), *(f"language={each}" for each in language or ())]
    return {
        "max_shard_size": max_shard_size,
        "also": also,
        "keep_failed": keep_failed,
        "verify": False if no_verify else None,
        "card": _card_options(entries) | _given({"license": licence}) or None,
    }


def _output(
    as_json: Annotated[
        bool, Option("--json", help="Print one JSON document, and all else on stderr.")
    ] = False,
    quiet: Annotated[
        bool, Option("--quiet", "-q", help="Print only the outcome, warnings and errors.")
    ] = False,
) -> Terminal:
    return Terminal(as_json=as_json, is_quiet=quiet)


def with_flags(*groups: Flags) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Give a command these flags as one `recipe`, `--json` as a `terminal`, and error handling."""

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        @functools.wraps(command)
        def run(**arguments: Any) -> None:
            def take(group: Callable[..., Any]) -> Any:
                return group(**{each.name: arguments.pop(each.name) for each in _parameters(group)})

            with take(_output) as terminal:
                refuse_windows()
                if groups:
                    fields = {key: value for group in groups for key, value in take(group).items()}
                    arguments["recipe"] = hubport.Recipe(**_given(fields))
                command(**arguments, terminal=terminal)

        own = [each for each in _parameters(command) if each.name not in ("recipe", "terminal")]
        shared = [each for group in groups for each in _parameters(group)] + _parameters(_output)
        run.__signature__ = inspect.Signature(own + shared)  # type: ignore[attr-defined]
        run.__annotations__ = {each.name: each.annotation for each in own + shared}
        return run

    return decorate


def _parameters(function: Callable[..., Any]) -> list[inspect.Parameter]:
    parameters = inspect.signature(function).parameters.values()
    return [each.replace(kind=inspect.Parameter.KEYWORD_ONLY) for each in parameters]


def _given(fields: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in fields.items() if value is not None}


def _pair(flag: str, text: str, expected: str) -> tuple[str, str]:
    left, equals, right = text.partition("=")
    if not (left and equals):
        raise UsageError(f"{flag} {text}: expected {expected}")
    return left, right


def _assignment(flag: str, text: str) -> tuple[str, Any]:
    from hubport.recipe import typed_yaml

    key, written = _pair(flag, text, "KEY=VALUE")
    try:
        return key, typed_yaml(written)
    except ValueError as error:
        raise UsageError(f"{flag} {text}: {error}") from None


def _card_options(entries: list[str]) -> dict[str, Any]:
    options: dict[str, Any] = {}
    for entry in entries:
        key, _, value = entry.partition("=")
        if (key := key.replace("_", "-")) not in _CARD_KEYS or not value:
            raise UsageError(
                f"--card {entry}: expected KEY=VALUE", hint=f"KEY is one of {', '.join(_CARD_KEYS)}"
            )
        field = key.replace("-", "_")
        if key in _CARD_LISTS:
            options.setdefault(field, []).extend(map(str.strip, value.split(",")))
        elif key in _CARD_ITEMS:
            item = _assignment("--card", entry)[1] if value.startswith("{") else value
            options.setdefault(field, []).append(item)
        else:
            options[field] = value
    return options
