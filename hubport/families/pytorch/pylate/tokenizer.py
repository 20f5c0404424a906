"""The tokenizer as PyLate uses it, which strips each text. sentence-transformers does not."""

from dataclasses import replace
from typing import Any

from tokenizers import Regex, normalizers

from hubport.families.pytorch.colbert import tokenizer as colbert
from hubport.families.pytorch.colbert.backbones import Backbone
from hubport.families.pytorch.colbert.tokenizer import BaseTokenizer, Tokens
from hubport.families.pytorch.colbert.trainers import EXPANDS, MARKERS
from hubport.sdk import Draft, SourceError

from .folder import AS_IT_IS, PyLateFolder

_AT_THE_ENDS = r"\A[\x1c-\x1f][\s\x1c-\x1f]*|(?<=[^\s\x1c-\x1f])[\s\x1c-\x1f]+\z"
"""What Python's `strip` drops, but for the spaces at the start, which the marker takes.

ModernBERT has added tokens that are nothing but spaces. Those are normalised too, so a plain Strip
would leave nothing of them to match.
"""


def adopt_tokenizer(
    read: BaseTokenizer, backbone: Backbone, folder: PyLateFolder, draft: Draft
) -> Tokens:
    read = replace(read, roles=read.roles | {"pad_token": read.roles["mask_token"]})
    tokenizer, settings = read.backend, draft.settings
    colbert.require_rows(read, draft)
    for marker in (settings[key] for key in MARKERS):
        if tokenizer.token_to_id(marker) is None:
            raise SourceError(f"the prefix {marker!r} is no token of this model", hint=AS_IT_IS)
    words = folder.skiplist if settings["mask_punctuation"] else []
    unknown = read.roles["unk_token"]
    skipped = [unknown if tokenizer.token_to_id(word) is None else word for word in words]
    strips = colbert.has_whitespace_tokens(tokenizer)
    if strips:
        _strip_ends(tokenizer, draft)
    markers = settings[MARKERS[0]], settings[MARKERS[1]]
    tokens = Tokens(*markers, list(dict.fromkeys(skipped)), folder.prompt, strips)
    _warn_of_colbert_ai(tokenizer, tokens, draft)
    colbert.write_tokenizer(read, backbone, tokens, draft)
    return tokens


def _strip_ends(tokenizer: Any, draft: Draft) -> None:
    own = [tokenizer.normalizer] if tokenizer.normalizer else []
    strip = normalizers.Replace(Regex(_AT_THE_ENDS), "")
    tokenizer.normalizer = normalizers.Sequence([strip, *own])
    draft.notes.append(
        "The tokenizer drops the whitespace at the end of a text, as PyLate does. Unlike PyLate, "
        "it also drops that before a special token which a text spells out."
    )


def _warn_of_colbert_ai(tokenizer: Any, tokens: Tokens, draft: Draft) -> None:
    is_usual = not tokens.skipped or {*tokens.skipped} == {*colbert.punctuation(tokenizer)}
    causes = {
        "skips other tokens": not is_usual,
        "always expands queries": not draft.settings.get(EXPANDS, True),
        "knows no prompt": tokens.prompt,
        "keeps the whitespace that starts a text": tokens.strips,
    }
    if differences := " and ".join(cause for cause, holds in causes.items() if holds):
        draft.warnings.append(
            f"colbert-ai can give other embeddings for this model, because it {differences}. "
            "Use PyLate or sentence-transformers."
        )
