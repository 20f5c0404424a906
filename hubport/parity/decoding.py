"""From ids back to text."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from hubport.parity.faults import differences, first_fault
from hubport.parity.findings import Findings
from hubport.parity.special_tokens import is_rebuilt
from hubport.parity.token_ids import first_difference
from hubport.reference.workers.vocabulary import Spellings, Vocabulary

CONTEXT_SHOWN = 20
_RENAMED = "\U000e0efb"
"""Starts a token in the patterns with which a decoder turns the source's ids into the target's."""


def compare_decoding(
    tokenizer: Any, tokens: Sequence[str | None], original: Vocabulary
) -> Findings:
    """`tokens` are the loaded tokenizer's, by id."""
    if not original.decodings:
        return Findings()
    # No file of the folder has a say in how a named class, or a slow tokenizer, places spaces.
    is_loose = original.decoded_by == "slow" or bool(original.decoded_by and is_rebuilt(tokenizer))
    faults: list[str] = []
    spaced_otherwise: list[str] = []
    for example in original.decodings:
        # The option to clean up is compared on its own, with the rest of the config.
        ours = tokenizer.decode(example.ids, clean_up_tokenization_spaces=False).strip()
        theirs = example.text.strip()
        if ours != theirs:
            is_excused = is_loose and "".join(ours.split()) == "".join(theirs.split())
            (spaced_otherwise if is_excused else faults).append(_difference(ours, theirs))
    if word := original.word:
        ours = tokenizer.decode(word.ids, clean_up_tokenization_spaces=False)
        if ours != word.text:
            faults.append(_difference(ours, word.text))
    if original.spellings is not None:
        faults += _wrong_spellings(tokenizer, tokens, original.spellings)
    total = len(original.decodings)
    agreement = f"{total - len(spaced_otherwise)} of {total} texts equal"
    findings = first_fault("decoded text", faults, agreement)
    if spaced_otherwise:
        findings.exceptions.append(
            f"spaces that transformers 5 decodes otherwise than 4: {len(spaced_otherwise)} of "
            f"{total} texts, such as {spaced_otherwise[0]}"
        )
    return findings


def _difference(ours: str, theirs: str) -> str:
    at = first_difference(ours, theirs)
    shown = slice(max(0, at - CONTEXT_SHOWN), at + CONTEXT_SHOWN)
    return f"{ours[shown]!r} for the original's {theirs[shown]!r}"


def _wrong_spellings(
    tokenizer: Any, tokens: Sequence[str | None], original: Spellings
) -> Iterator[str]:
    """The decoder's steps are read, since running all on every id would take many minutes."""
    decoder = tokenizer.backend_tokenizer.decoder
    steps = json.loads(decoder.__getstate__()).get("decoders", []) if decoder else []
    texts: dict[str | None, str] = {}
    for step in steps:
        if (pattern := step.get("pattern", {}).get("String", "")).startswith(_RENAMED):
            texts.setdefault(pattern[1:-1], step["content"])
    if not texts:
        if original.differs_from_entries:
            yield "it decodes with the source's dictionary, and the model writes the target's"
        return
    ours: list[str | None] = [None] * len(original.is_spelled)
    for index in np.flatnonzero(original.is_spelled[: len(tokens)]).tolist():
        text = texts.get(tokens[index])
        if text is not None and not original.is_word[index]:
            text = text.removesuffix(f"(unused {index})").strip()
        ours[index] = text
    yield from differences(ours, original.texts, "the text of the target's id {}".format)
    further = [texts.get(token, "") for token in tokens[len(ours) :]]
    aliases = sorted(further[: original.aliases.count])
    yield from differences(aliases, original.aliases, "the text of the target's alias {}".format)
    if any(text.strip() != "<unk>" for text in further[len(aliases) :]):
        yield "an id that the target lacks is decoded as text, and not as <unk>"
