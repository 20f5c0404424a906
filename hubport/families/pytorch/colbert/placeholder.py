"""Text as the trainers prepared it before colbert-ai 0.2.21, which inserts the marker's id.

They put ". " before the text, tokenized that, and wrote the marker over the first token. With
WordPiece both ways give the same ids. But XLM-R cuts the placeholder into `▁` and `.`, so that the
full stop stays, and RoBERTa joins its space to the first word.

sentence-transformers and PyLate can only put a prompt before the text. So the prompt is the
placeholder behind a tag, and one more step of the tokenizer drops the tag together with what the
marker overwrote. Text without the tag is tokenized as before.
"""

from collections.abc import Iterable
from typing import Any

from tokenizers import pre_tokenizers

from hubport.sdk import Draft, probes

from .trainers import PLACEHOLDER

_SPACE = "▁"
_TEXT = ". "
_TAG = "[placeholder]"
_ORDINARY_TEXT = probes.TEXTS[:1]


def adopt_prompt(tokenizer: Any, draft: Draft) -> str:
    """What must stand between the marker and the text. `tokenizer` is changed to understand it."""
    is_used = draft.settings.get(PLACEHOLDER)
    if _leaves_a_trace(tokenizer, _ORDINARY_TEXT):
        _warn(is_used, draft)
    else:
        draft.notes.append(
            "sentence-transformers, PyLate and colbert-ai all load this folder alike."
        )
    if not (is_used and _leaves_a_trace(tokenizer, probes.TEXTS)):
        return ""
    if _TAG not in str(tokenizer.pre_tokenizer):  # hubport may have written this tokenizer
        _drop_the_tag(tokenizer)
    return _TAG + _TEXT


def _leaves_a_trace(tokenizer: Any, texts: Iterable[str]) -> bool:
    def ids(text: str) -> Any:
        return tokenizer.encode(text, add_special_tokens=False).ids

    return any(ids(_TEXT + text)[1:] != ids(text) for text in texts)


def _drop_the_tag(tokenizer: Any) -> None:
    overwritten = tokenizer.encode(_TEXT + "a", add_special_tokens=False).tokens[0]
    own = [tokenizer.pre_tokenizer] if tokenizer.pre_tokenizer else []
    if overwritten.startswith(_SPACE):  # `▁` or `▁.`, whose `▁` the tokenizer's own steps add
        steps = [*own, pre_tokenizers.Split(overwritten.replace(_SPACE, _SPACE + _TAG), "removed")]
    else:
        steps = [pre_tokenizers.Split(_TAG + _TEXT.strip(), "removed"), *own]
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(steps)


def _warn(is_used: bool | None, draft: Draft) -> None:
    if is_used:
        draft.notes.append(
            "sentence-transformers and PyLate load this folder with the same embeddings. "
            f"Their prompt, {_TAG + _TEXT!r}, stands for what training put before each text."
        )
        draft.warnings.append(
            "colbert-ai 0.2.21 and later load this folder but give other embeddings: training put "
            f"{_TEXT!r} before each text, part of which stays after the marker, and they do not. "
            f"Use sentence-transformers or PyLate, or start each text with {_TAG + _TEXT!r} there."
        )
        return
    draft.notes.append(
        "sentence-transformers, PyLate and colbert-ai 0.2.21 or later load this folder with the "
        "same embeddings. Older releases of colbert-ai do not."
    )
    if is_used is None:
        draft.warnings.append(
            "If an older colbert-ai (0.2.20 or before) trained this model, its embeddings here are "
            f"not those of training: those releases put {_TEXT!r} before each text, and with this "
            "tokenizer part of that stays after the marker. The checkpoint names no release. "
            f"Convert with --set {PLACEHOLDER}=true if one of them did, and with false if not."
        )
