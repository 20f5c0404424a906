"""A finished tokenizer: the files that `AutoTokenizer` loads, and what the model must know."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from pydantic_core import to_json

from hubport.errors import SourceError
from hubport.tokenization.steps import Step

AS_WRITTEN = "PreTrainedTokenizerFast"
"""The class that loads tokenizer.json as it is, in transformers 4.57 and in 5."""


@dataclass(frozen=True)
class Tokenizer:
    files: Mapping[str, bytes] = field(repr=False)
    size: int
    """The number of ids, aliases included."""
    aliases: int = 0
    """How many of the last ids stand for `<unk>`. The model needs a copy of its row for each."""
    notes: tuple[str, ...] = ()
    special_ids: Mapping[str, int] = field(default_factory=dict)
    """By their key in config.json, such as `pad_token_id`."""
    warnings: tuple[str, ...] = ()
    """Where ordinary text may get other ids than from the original."""


@dataclass(frozen=True)
class Pipeline:
    """From text to tokens, and back."""

    model: Step
    normalizers: Sequence[Step] = ()
    pre_tokenizers: Sequence[Step] = ()
    decoders: Sequence[Step] = ()


@dataclass(frozen=True)
class Template:
    """A model's special tokens, and where they go around the texts `$A` and `$B`."""

    single: Sequence[str]
    pair: Sequence[str]
    roles: Mapping[str, str]
    """Tokens by their key in tokenizer_config.json, such as `pad_token`."""
    ids: Mapping[str, int]
    has_token_types: bool = False
    """Whether `$B` and all after it are of type 1, and the model is told so."""
    mask_takes_space: bool = True
    """Where tokens hold the space before them, a mask stands for that too."""
    typed: Sequence[str] = ()
    """Those of `ids` that are written as words, with a space after them.

    Decoding never skips them: in another dictionary, that of the target, their ids are words.
    """
    normalized: Sequence[str] = ()
    """Those of `ids` that are matched in normalised text, so that no word starts after them."""
    own_types: Mapping[str, int] = field(default_factory=dict)
    """The special tokens that have a type of their own, wherever they stand."""

    @classmethod
    def of_bert(
        cls, roles: Mapping[str, str], ids: Mapping[str, int], *, mask_takes_space: bool
    ) -> "Template":
        """`[CLS] A [SEP] B [SEP]`, with those of `roles` whose token has an id."""
        roles = {role: token for role, token in roles.items() if token in ids}
        first = (roles["cls_token"], "$A", roles["sep_token"])
        special = {token: ids[token] for token in roles.values()}
        pair = (*first, "$B", roles["sep_token"])
        return cls(
            first, pair, roles, special, has_token_types=True, mask_takes_space=mask_takes_space
        )

    @property
    def config_ids(self) -> dict[str, int]:
        roles = (role for role in ("bos_token", "eos_token", "pad_token") if role in self.roles)
        return {f"{role}_id": self.ids[self.roles[role]] for role in roles}


def no_fast_tokenizer(model: Path, cause: str) -> SourceError:
    return SourceError(
        f"no fast tokenizer gives the ids of {model.name}: {cause}",
        hint="--tokenizer none converts the model without one",
    )


def tokenizer_files(
    pipeline: Pipeline,
    template: Template,
    *,
    max_length: int,
    tokenizer_class: str = AS_WRITTEN,
    **options: Any,
) -> dict[str, bytes]:
    """`options` are further keys of tokenizer_config.json."""
    token_types = ["token_type_ids"] if template.has_token_types else []
    added = {index: _added_token(token, template) for token, index in template.ids.items()}
    added = dict(sorted(added.items()))
    tokenizer = {
        "version": "1.0",
        "truncation": None,
        "padding": None,
        "added_tokens": [{"id": index, **token} for index, token in added.items()],
        "normalizer": _sequence("normalizers", pipeline.normalizers),
        "pre_tokenizer": _sequence("pretokenizers", pipeline.pre_tokenizers),
        "post_processor": _post_processor(template),
        "decoder": _sequence("decoders", pipeline.decoders),
        "model": pipeline.model,
    }
    config = {
        "tokenizer_class": tokenizer_class,
        **template.roles,
        "added_tokens_decoder": added,
        "clean_up_tokenization_spaces": False,
        "model_input_names": ["input_ids", *token_types, "attention_mask"],
        "model_max_length": max_length,
        "padding_side": "right",
        **options,
    }
    return {
        "tokenizer.json": to_json(tokenizer) + b"\n",  # takes far less memory than json.dumps
        "tokenizer_config.json": to_json(config, indent=2) + b"\n",
    }


def surrounded(
    tokenizer: Tokenizer, normalizers: Sequence[Step], decoders: Sequence[Step]
) -> Tokenizer:
    """`normalizers` come before its own, and `decoders` after its own, which end in one string."""
    document = json.loads(tokenizer.files["tokenizer.json"])
    normalizers = [*normalizers, *_steps(document["normalizer"], "normalizers")]
    decoders = [*_steps(document["decoder"], "decoders"), *decoders]
    document["normalizer"] = {"type": "Sequence", "normalizers": normalizers}
    document["decoder"] = {"type": "Sequence", "decoders": decoders}
    content = json.dumps(document, ensure_ascii=False, separators=(",", ":")) + "\n"
    return replace(tokenizer, files={**tokenizer.files, "tokenizer.json": content.encode()})


def _steps(step: Step | None, key: str) -> list[Step]:
    return step.get(key, [step]) if step else []


def _added_token(token: str, template: Template) -> dict[str, Any]:
    return {
        "content": token,
        "single_word": False,
        "lstrip": template.mask_takes_space and token == template.roles.get("mask_token"),
        "rstrip": token in template.typed,
        "normalized": token in template.normalized,
        "special": token not in template.typed,
    }


def _post_processor(template: Template) -> Step:
    def slot(name: str, type_id: int = 0) -> Step:
        if name in template.ids:
            return {"SpecialToken": {"id": name, "type_id": template.own_types.get(name, type_id)}}
        return {"Sequence": {"id": name.removeprefix("$"), "type_id": type_id}}

    second = template.pair.index("$B") if template.has_token_types else len(template.pair)
    return {
        "type": "TemplateProcessing",
        "single": [slot(name) for name in template.single],
        "pair": [slot(name, int(at >= second)) for at, name in enumerate(template.pair)],
        "special_tokens": {
            token: {"id": token, "ids": [index], "tokens": [token]}
            for token, index in template.ids.items()
            if token in template.single or token in template.pair
        },
    }


def _sequence(key: str, steps: Sequence[Step]) -> Step | None:
    if len(steps) > 1:
        return {"type": "Sequence", key: list(steps)}
    return steps[0] if steps else None
