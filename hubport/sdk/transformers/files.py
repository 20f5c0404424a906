"""The files around the weights in a transformers folder: config, tokenizer and processor."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from hubport.conversion.draft import Draft, json_bytes
from hubport.conversion.text_files import Text, cleaned
from hubport.errors import SourceError
from hubport.mapping.settings import Origin
from hubport.reference.workers.wire import PretrainedRequest
from hubport.sdk.transformers.tokenizer import (
    TOKENIZER_CONFIG,
    TOKENIZER_SETTINGS,
    keep_ids,
    probe_texts,
)
from hubport.tokenization.text import read_bytes, read_json

GENERATION_CONFIG = "generation_config.json"
PROCESSOR_FILES = ("preprocessor_config.json", "processor_config.json")
VOCABULARY_FILES = (
    "tokenizer.json",
    "vocab.txt",
    "vocab.json",
    "spiece.model",
    "sentencepiece.bpe.model",
    "sentencepiece.model",
    "spm.model",
    "tokenizer.model",
    "source.spm",
    "vocab-src.json",
)
_TOKENIZER_DATA = (
    *VOCABULARY_FILES,
    "added_tokens.json",
    "bpe.codes",
    "chat_template.jinja",
    "dict.txt",
    "entity_vocab.json",
    "merges.txt",
    "normalizer.json",
    "target.spm",
    "target_vocab.json",
    "vocab-tgt.json",
)
_TEXTS = {
    **{name: Text.JSON for name in _TOKENIZER_DATA if name.endswith(".json")},
    "bpe.codes": Text.MERGES,
    "dict.txt": Text.TABLE,
    "merges.txt": Text.MERGES,
    "vocab.txt": Text.TOKENS,
}
_REMOTE_CODE = ("auto_map", "custom_pipelines")
_PRIVATE_KEY = re.compile(r"_(?!from_model_config).*|.*name_or_path|.*_file|(torch_)?dtype")
_LOCAL_PATH = re.compile(r"(~|\.\.?)/|/[^/\s]+/|[A-Za-z]:\\")
# Labels and tokens may look like anything, paths included.
_VERBATIM_KEY = re.compile(r"id2label|label2id|added_tokens_decoder|.*_tokens?|chat_template")


def adopt_config(draft: Draft, path: Path, flag: str = "--tokenizer") -> Path:
    """Record the config.json that goes with the weights at `path`, and return where it is."""
    beside = path if path.name == "config.json" else path.parent / "config.json"
    found = beside if beside.is_file() else draft.companions.find("config.json")
    if found is None:
        raise SourceError(
            f"there is no config.json to say what model {path.name} is",
            hint=f"put it beside the weights, or name its folder or Hub repo with {flag}",
        )
    record_config(draft, found, "checkpoint")
    return found


def record_config(draft: Draft, path: Path, origin: Origin) -> None:
    """Record the public settings of a config.json."""
    config = _public_settings(draft, path)
    if not isinstance(config.get("model_type", draft.settings.get("model_type")), str):
        raise SourceError("config.json names no model_type", hint="give --set model_type=NAME")
    if model_type := draft.recipe.set.get("model_type"):
        doubt = f"that the model is of the type {model_type}, as the user said"
        is_stated = config.get("model_type") == model_type
        draft.hint("model_type", model_type, doubt, is_needed=not is_stated)
    draft.settings.record(origin, **config)


def adopt_companions(draft: Draft, *, ran_in_version_4: bool = False) -> Path | None:
    """Carry tokenizer, processor and generation config along. Returns the tokenizer's folder."""
    for name in (GENERATION_CONFIG, *PROCESSOR_FILES):
        if path := companion(draft, name):
            draft.files[name] = json_bytes(_public_settings(draft, path))
    if draft.recipe.wants_tokenizer and (folder := _tokenizer_folder(draft)):
        _adopt_tokenizer(draft, folder, ran_in_version_4)
        return folder
    return None


def companion(draft: Draft, name: str) -> Path | None:
    """The file of this name in what `--tokenizer` names, or beside the config."""
    home = draft.sources.get("config.json", draft.companions.checkpoint).parent
    given = [path if path.is_dir() else path.parent for path in draft.companions.given]
    if name == GENERATION_CONFIG:  # a model does not generate as its tokenizer's repo says
        given = [path.parent for path in draft.companions.given if path.name == name]
    return next((folder / name for folder in (*given, home) if (folder / name).is_file()), None)


@contextmanager
def host_transformers() -> Iterator[Any]:
    """The installed transformers, without its warnings. Importing it takes seconds."""
    import transformers

    verbosity = transformers.logging.get_verbosity()
    transformers.logging.set_verbosity_error()
    try:
        yield transformers
    finally:
        transformers.logging.set_verbosity(verbosity)


def reference_request(
    draft: Draft, config: Path, model_class: str, absent: tuple[str, ...], tokenizer: Path | None
) -> PretrainedRequest:
    """What the reference is told: the source's own files, and the class unless that is a hint."""
    base = draft.companions.base

    def own(key: str, path: Path | None) -> Path | None:
        if path and _is_from_the_user(draft, path):
            flag = "--base" if path.parent == base else "--tokenizer"
            draft.hint(key, path, f"that the {path.name} which {flag} names is this model's")
            return None
        return path

    if base and tokenizer and tokenizer != draft.companions.checkpoint.parent:
        flag = "--base" if tokenizer == base else "--tokenizer"
        draft.hint("tokenizer", tokenizer, f"that the tokenizer which {flag} names is this model's")
        tokenizer = None
    processor = next(filter(None, (companion(draft, name) for name in PROCESSOR_FILES)), None)
    return {
        "config": own("config", config),
        "generation_config": own("generation_config", companion(draft, GENERATION_CONFIG)),
        "processor": own("processor", processor),
        "tokenizer": tokenizer,
        "texts": probe_texts(draft),
        "model_class": None if "architectures" in draft.hints else model_class,
        "absent_modules": absent,
    }


def _is_from_the_user(draft: Draft, path: Path) -> bool:
    companions = draft.companions
    is_given = any(
        path.is_relative_to(each if each.is_dir() else each.parent) for each in companions.given
    )
    return path.parent == companions.base or (
        is_given and path.parent != companions.checkpoint.parent
    )


def _tokenizer_folder(draft: Draft) -> Path | None:
    companions = draft.companions
    if any(path.is_file() for path in companions.given):
        names = [*_names_for_class(draft), "merges.txt", *_TOKENIZER_DATA]
        if folder := companions.gathered(names, (*_TOKENIZER_DATA, *TOKENIZER_SETTINGS)):
            return folder
    vocabulary = companions.find(*VOCABULARY_FILES)
    return vocabulary.parent if vocabulary else None


def _names_for_class(draft: Draft) -> list[str]:
    """Each tokenizer class has its own name for a SentencePiece model."""
    path = companion(draft, TOKENIZER_CONFIG)
    stated = read_json(path).get("tokenizer_class") if path else None
    with host_transformers() as transformers, suppress(ImportError, KeyError):
        config_class = transformers.CONFIG_MAPPING[draft.settings["model_type"]]
        named = getattr(transformers, str(stated).removesuffix("Fast"), None)
        names = getattr(
            named or transformers.TOKENIZER_MAPPING[config_class], "vocab_files_names", {}
        )
        return [name for name in names.values() if name in _TOKENIZER_DATA]
    return []


def _adopt_tokenizer(draft: Draft, folder: Path, ran_in_version_4: bool) -> None:
    files = {TOKENIZER_CONFIG: json_bytes({})}
    for name in _TOKENIZER_DATA:
        if (folder / name).is_file():
            path = draft.depend_on(folder / name, kind := _TEXTS.get(name))
            files[name] = cleaned(path, kind) if kind else read_bytes(path)
    for name in TOKENIZER_SETTINGS:
        if (folder / name).is_file():
            files[name] = json_bytes(_public_settings(draft, folder / name))
    with host_transformers() as transformers, draft.refusals.collecting():
        keep_ids(transformers, draft, files, ran_in_version_4=ran_in_version_4)
    draft.files.update(files)


def _public_settings(draft: Draft, path: Path) -> dict[str, Any]:
    settings = read_json(draft.depend_on(path))
    if key := next((key for key in _REMOTE_CODE if settings.get(key)), None):
        raise SourceError(
            f"{path.name} asks for remote code ({key}), which hubport never runs",
            hint=f"remove {key} if transformers' own class is the right one",
        )
    return _without_private(settings)


def _without_private(settings: Mapping[str, Any]) -> dict[str, Any]:
    public = {}
    for key, value in settings.items():
        if _VERBATIM_KEY.fullmatch(key):
            public[key] = value
        elif not (_PRIVATE_KEY.fullmatch(key) or key in _REMOTE_CODE or _names_a_path(value)):
            public[key] = _without_private(value) if isinstance(value, dict) else value
    return public


def _names_a_path(value: object) -> bool:
    if isinstance(value, list):
        return any(map(_names_a_path, value))
    return isinstance(value, str) and _LOCAL_PATH.match(value) is not None
