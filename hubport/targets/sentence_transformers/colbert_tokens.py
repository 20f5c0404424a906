"""ColBERT's ids in sentence-transformers against the original's.

Markers, mask expansion, truncation and skipped punctuation all show here.
"""

from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from sentence_transformers.multi_vector_encoder.modules import MultiVectorMask
from transformers import AutoTokenizer

from hubport.formats.tensor import Array
from hubport.parity.findings import Findings
from hubport.parity.no_code import AS_DATA
from hubport.parity.report import Check
from hubport.parity.ties import TIE, is_tie
from hubport.parity.token_ids import EXCUSED_SHARE, bare_ids, compare_ids
from hubport.parity.vocabulary import compare_vocabulary
from hubport.reference.workers.recording import Batch, Recording
from hubport.reference.workers.vocabulary import AddedToken

SIDES = ("query", "document")
TEXT_SHOWN = 40
_MARKER_FLAGS = {"single_word": False, "normalized": False}
_ASPECTS = {"ids": "the ids", "attended": "the attention mask", "scored": "the skipped tokens"}


def compare_tokens(model: Any, side: str, recording: Recording) -> Findings:
    name, total, tied = f"{side} ids", 0, []
    for batch in (each for each in recording.batches if f"{side}_ids" in each.inputs):
        texts = texts_of(batch, recording)
        ours = _tokenize(model, side, texts)
        ties = _tied_rows(model, side, batch, recording)
        for aspect, title in _ASPECTS.items():
            if fault := _difference(ours[aspect], batch.inputs[f"{side}_{aspect}"], texts, ties):
                return Findings.of(name, False, f"{title} {fault}")
        total += len(texts)
        tied += [texts[row] for row in ties]

    detail, exceptions = f"{total} texts, equal", []
    if tied:
        detail += f" but for {len(tied)} with a known exception"
        example = tied[0][:TEXT_SHOWN]
        exceptions.append(f"{TIE}: {len(tied)} of {total} {side} texts, such as {example!r}")
    check = Check(name=name, passed=total > 0 and len(tied) <= EXCUSED_SHARE * total, detail=detail)
    return Findings([check], exceptions, coverage=Counter(texts=total))


def compare_tokenizer(folder: Path, recording: Recording) -> Findings:
    """The whole vocabulary, and the special tokens.

    sentence-transformers spells the marker out, so the folder's is matched as it is written and
    leaves the text after it alone. Training only used its id, and may have had other flags for it.
    """
    assert recording.vocabulary
    # As colbert-ai loads it: sentence-transformers alters its own.
    tokenizer = AutoTokenizer.from_pretrained(folder, **AS_DATA)
    markers = {marker_id(side, recording) for side in SIDES}
    added, exceptions = [], []
    for token in recording.vocabulary.added:
        is_changed = token.id in markers and _has_marker_flags(tokenizer, token)
        example = token.in_text
        if is_changed and example and bare_ids(tokenizer, example.text, None) != example.ids:
            name = tokenizer.convert_ids_to_tokens(token.id)
            exceptions.append(f"the spaces beside {name}, in a text that spells out that marker")
            added.append(replace(token, in_text=None))
        else:
            added.append(token)
    findings = compare_vocabulary(tokenizer, replace(recording.vocabulary, added=added), None)
    findings.exceptions += exceptions
    # ColBERT joins no texts, but whoever loads the backbone alone may.
    pairs = [probe for probe in recording.probes if len(probe.text) == 2]
    findings.checks += compare_ids("pair ids", tokenizer, pairs, None).checks
    return findings


def _has_marker_flags(tokenizer: Any, original: AddedToken) -> bool:
    """Whether its flags are the original's, but for those that a marker must not have."""
    loaded = tokenizer.added_tokens_decoder.get(original.id)
    # Whether it must take the whitespace after it shows in the ids of the probes.
    flags = (original.flags or {}) | _MARKER_FLAGS | {"rstrip": getattr(loaded, "rstrip", None)}
    is_as_expected = all(getattr(loaded, flag, None) == value for flag, value in flags.items())
    return is_as_expected and flags != original.flags


def _tokenize(model: Any, side: str, texts: list[str]) -> dict[str, Array]:
    features = model.preprocess(texts, prompt=model.prompts.get(side), task=side)
    [masking] = (module for module in model if isinstance(module, MultiVectorMask))
    return {
        "ids": features["input_ids"].numpy(),
        "attended": features["attention_mask"].bool().numpy(),
        "scored": masking(dict(features), task=side)["attention_mask"].numpy(),
    }


def texts_of(batch: Batch, recording: Recording) -> list[str]:
    return [recording.probes[index].text[0] for index in batch.probes]


def marker_id(side: str, recording: Recording) -> int:
    key = f"{side}_ids"
    return int(next(batch.inputs[key] for batch in recording.batches if key in batch.inputs)[0, 1])


def _tied_rows(model: Any, side: str, batch: Batch, recording: Recording) -> list[int]:
    """Only an original that runs SentencePiece itself records its pieces."""
    marker = model.tokenizer.convert_ids_to_tokens(marker_id(side, recording))
    prompt = model.prompts.get(side, "").removeprefix(marker)
    probes = (recording.probes[index] for index in batch.probes)
    return [
        row
        for row, probe in enumerate(probes)
        if is_tie(model.tokenizer, [prompt + probe.text[0]], probe.pieces)
    ]


def _difference(ours: Array, theirs: Array, texts: list[str], ties: list[int]) -> str | None:
    """A tie may change the length of the longest text, to which the others are padded."""
    if ours.shape != theirs.shape and not ties:
        return f"run to {ours.shape[1]} positions; the original's to {theirs.shape[1]}"
    width = min(ours.shape[1], theirs.shape[1])
    differs = ours[:, :width] != theirs[:, :width]
    differs[ties] = False
    for row, at in np.argwhere(differs)[:1]:
        return (
            f"of {texts[row][:TEXT_SHOWN]!r}: position {at} has {ours[row, at]}; "
            f"the original has {theirs[row, at]}"
        )
    return None
