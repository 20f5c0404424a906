"""The tokenizer as colbert-ai gets it from transformers 4, in files that 4 and 5 load alike."""

import json
import string
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from tokenizers import AddedToken

from hubport.sdk import Draft, SourceError, Text, cleaned, json_bytes, read_json
from hubport.sdk.tokenizers import AS_WRITTEN, is_lower_cased
from hubport.sdk.transformers.tokenizer import TOKENIZER_CONFIG, as_version_4_reads

from .backbones import Backbone
from .base_model import BaseFiles
from .checkpoint import ColbertCheckpoint, leave_out
from .placeholder import adopt_prompt
from .trainers import COLBERT_X, MARKERS, Trainer
from .vocabularies import XLM_ROBERTA_PIECES, like_sentencepiece, tokenizer_from_vocabulary

_ROLES = tuple(f"{role}_token" for role in ("bos", "eos", "cls", "sep", "unk", "pad", "mask"))
_PUBLIC = ("add_prefix_space", "clean_up_tokenization_spaces", "padding_side", "truncation_side")
# What these say ends up in tokenizer.json, or is written anew.
_ABSORBED = (
    *("added_tokens_decoder", "do_lower_case", "strip_accents", "tokenize_chinese_chars"),
    *("model_input_names", "model_max_length", "tokenizer_class"),
)
_TOKEN_FLAGS = ("single_word", "lstrip", "rstrip", "normalized", "special")
_REPLACE = "name the right vocabulary file with --tokenizer"
_FILLED_SHARE = 0.99
"""Of the embedding's rows. Padding leaves a few without a token, and another model's many."""


@dataclass(frozen=True)
class Tokens:
    """What colbert-ai works out from the tokenizer, and the other libraries must be told."""

    query_marker: str
    document_marker: str
    skipped: list[str]
    prompt: str
    """What stands between the marker and the text."""
    strips: bool = False
    """Whether a marker takes the whitespace after it."""


@dataclass(frozen=True)
class BaseTokenizer:
    """The tokenizer as its files describe it, before a trainer has changed it."""

    base: BaseFiles
    backend: Any
    config: dict[str, Any]
    roles: dict[str, str]


def read_tokenizer(base: BaseFiles, backbone: Backbone, draft: Draft) -> BaseTokenizer:
    folder = base.tokenizer
    config = _read_config(base, draft)
    stated = {role: _content(config[role]) for role in _ROLES if config.get(role)}
    roles = {**backbone.special_tokens, **stated}
    if (written := folder / "tokenizer.json").is_file():
        tokenizer = as_version_4_reads(cleaned(draft.depend_on(written), Text.JSON), config)
    else:
        tokenizer = tokenizer_from_vocabulary(folder, config, roles, draft)
    read = BaseTokenizer(base, tokenizer, config, roles)
    _add_tokens(read, draft)
    _check_casing(tokenizer, config, draft)
    return read


def as_trained(
    read: BaseTokenizer, checkpoint: ColbertCheckpoint, trainer: Trainer, draft: Draft
) -> BaseTokenizer:
    """The tokenizer that `trainer` makes of these files."""
    if trainer is COLBERT_X and (pieces := read.base.tokenizer / XLM_ROBERTA_PIECES).is_file():
        read = replace(read, backend=like_sentencepiece(draft.depend_on(pieces), read.roles))
        _add_tokens(read, draft)
    if trainer.adds_markers:
        # ColBERT-X adds its own two, whichever tokens the user then picks as markers.
        options = trainer.defaults if trainer is COLBERT_X else draft.settings
        markers = (options[key] for key in MARKERS)
        read.backend.add_tokens([m for m in markers if read.backend.token_to_id(m) is None])
        if not read.base.has_own_config and (rows := checkpoint.rows_under("roberta")):
            draft.settings.record("shape", vocab_size=rows)
    return read


def adopt_tokenizer(read: BaseTokenizer, backbone: Backbone, draft: Draft) -> Tokens:
    tokenizer, unknown = read.backend, read.roles["unk_token"]
    require_rows(read, draft)
    tokens = Tokens(
        _marker("query_token_id", tokenizer, unknown, draft),
        _marker("doc_token_id", tokenizer, unknown, draft),
        punctuation(tokenizer) if draft.settings["mask_punctuation"] else [],
        adopt_prompt(tokenizer, draft),
    )
    if has_whitespace_tokens(tokenizer):
        draft.warnings.append(
            "PyLate strips each text, and this tokenizer has tokens for whitespace, so it gives "
            "other embeddings for a text that starts or ends with some. Strip texts yourself "
            "wherever embeddings from PyLate meet those from another library."
        )
    write_tokenizer(read, backbone, tokens, draft)
    return tokens


def require_rows(read: BaseTokenizer, draft: Draft) -> None:
    size, rows = max(read.backend.get_vocab().values()) + 1, draft.settings["vocab_size"]
    if size > rows or (read.base.is_tokenizer_fetched and size < _FILLED_SHARE * rows):
        raise SourceError(
            f"the tokenizer has {size} tokens, and the model has embeddings for {rows}",
            hint=_REPLACE,
        )


def write_tokenizer(read: BaseTokenizer, backbone: Backbone, tokens: Tokens, draft: Draft) -> None:
    tokenizer, config, roles = read.backend, read.config, read.roles
    positions = draft.settings["max_position_embeddings"] - backbone.reserved_positions
    draft.files["tokenizer.json"] = _serialised(tokenizer, tokens)
    draft.files[TOKENIZER_CONFIG] = json_bytes(
        {
            **{key: config[key] for key in _PUBLIC if config.get(key) is not None},
            **roles,
            "model_input_names": ["input_ids", "attention_mask"],
            "model_max_length": max(positions, draft.settings["doc_maxlen"]),
            "tokenizer_class": AS_WRITTEN,
        }
    )


def _read_config(base: BaseFiles, draft: Draft) -> dict[str, Any]:
    folder = base.tokenizer
    config = _optional_json(folder / TOKENIZER_CONFIG, draft)
    special = _optional_json(folder / "special_tokens_map.json", draft)
    # transformers 4 lets the map overrule only a config that is too old to list its tokens.
    config = special | config if "added_tokens_decoder" in config else config | special
    if config.get("auto_map"):
        raise SourceError(f"{TOKENIZER_CONFIG} asks for remote code, which hubport never runs")
    leave_out(draft, config, but={*_ROLES, *_PUBLIC, *_ABSORBED})
    if (lower_case := draft.settings.switch("do_lower_case")) is not None:
        is_stated = base.has_own_tokenizer and "do_lower_case" in config
        doubt = f"do_lower_case = {lower_case}, which the user set"
        draft.hint("do_lower_case", lower_case, doubt, is_needed=not is_stated)
        config["do_lower_case"] = lower_case
    return config


def _add_tokens(read: BaseTokenizer, draft: Draft) -> None:
    """Older folders list added tokens only beside the vocabulary."""
    tokenizer, config, roles = read.backend, read.config, read.roles
    older = _optional_json(read.base.tokenizer / "added_tokens.json", draft)
    listed = {index: {"content": token} for token, index in older.items()}
    listed |= {int(index): token for index, token in config.get("added_tokens_decoder", {}).items()}
    present = {token.content for token in tokenizer.get_added_tokens_decoder().values()}
    for index, token in sorted(listed.items()):
        if token["content"] not in present:
            flags = {flag: token[flag] for flag in _TOKEN_FLAGS if flag in token}
            tokenizer.add_tokens([AddedToken(token["content"], **flags)])
        if tokenizer.token_to_id(token["content"]) != index:
            raise SourceError(
                f"the tokenizer's files disagree about the id of {token['content']}", hint=_REPLACE
            )
    present |= {token["content"] for token in listed.values()}
    tokenizer.add_special_tokens([t for t in dict.fromkeys(roles.values()) if t not in present])


def _check_casing(tokenizer: Any, config: dict[str, Any], draft: Draft) -> None:
    is_unstated = "do_lower_case" not in config and config.get("tokenizer_class") != AS_WRITTEN
    if is_unstated and getattr(tokenizer.normalizer, "lowercase", False):
        doubt = "" if is_lower_cased(tokenizer.get_vocab()) else ", though the vocabulary is cased"
        doubt = f"that text is lower-cased{doubt} (--set do_lower_case=false if not)"
        draft.hint("do_lower_case", True, doubt)


def has_whitespace_tokens(tokenizer: Any) -> bool:
    return bool(tokenizer.encode(" a ").ids != tokenizer.encode("a").ids)


def _marker(key: str, tokenizer: Any, unknown: str, draft: Draft) -> str:
    marker: str = draft.settings[key]
    if tokenizer.token_to_id(marker) is not None:
        if marker.isalnum():
            draft.unproved.append(
                f"texts with {marker!r} inside a word: sentence-transformers cuts that marker out"
            )
        return marker
    draft.warnings.append(
        f"The marker {marker} is not in the vocabulary, so the model gets {unknown} in its place, "
        "as in colbert-ai. If the code that trained it had a token for the marker, the embeddings "
        f"are wrong: name that token with --set {key}=TOKEN, and see that the tokenizer has it."
    )
    return unknown


def punctuation(tokenizer: Any) -> list[str]:
    """colbert-ai skips the first token of each mark, be it `▁!`, a bare `▁` or the unknown one."""
    encoded = (tokenizer.encode(mark, add_special_tokens=False).ids for mark in string.punctuation)
    return list(dict.fromkeys(tokenizer.id_to_token(ids[0]) for ids in encoded if ids))


def _serialised(tokenizer: Any, tokens: Tokens) -> bytes:
    """sentence-transformers spells the marker out before the text, which it must not affect."""
    content = json.loads(tokenizer.to_str())
    for token in content["added_tokens"]:
        if token["content"] in (tokens.query_marker, tokens.document_marker):
            token.update(single_word=False, rstrip=tokens.strips, normalized=False)
    return json.dumps(content, ensure_ascii=False, separators=(",", ":")).encode()


def _content(token: str | dict[str, Any]) -> str:
    return str(token["content"] if isinstance(token, dict) else token)


def _optional_json(path: Path, draft: Draft) -> dict[str, Any]:
    return read_json(draft.depend_on(path)) if path.is_file() else {}
