"""A loaded tokenizer against the original's whole vocabulary.

The probes meet a few thousand entries. Here every entry, score and merge is compared.
"""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from hubport.parity.findings import Findings, differences, first_difference, first_fault
from hubport.parity.special_tokens import compare_special_tokens, is_rebuilt
from hubport.parity.target import Aliases
from hubport.parity.token_ids import IDS_SHOWN, TEXT_SHOWN, bare_ids
from hubport.parity.tokenizer_files import compare_files
from hubport.reference.workers.listing import Listing
from hubport.reference.workers.subword_models import live_merges
from hubport.reference.workers.transformers.vocabulary import UNLIMITED, Contents, contents_of
from hubport.reference.workers.vocabulary import Scores, Spellings, Vocabulary, listed_scores

CONTEXT_SHOWN = 20
_RENAMED = "\U000e0efb"
"""Starts a token in the patterns with which a decoder turns the source's ids into the target's."""


def compare_vocabulary(tokenizer: Any, original: Vocabulary, aliases: Aliases | None) -> Findings:
    findings = Findings(warnings=[original.misfit] if original.misfit else [])
    contents = contents_of(tokenizer)
    if original.entries is not None:
        entries = original.entries.count + (original.aliases.count if original.aliases else 0)
        merges = original.merges.count if original.merges else 0
        extent = f"{entries:,} entries" + (f" and {merges:,} merges" if merges else "")
        faults = _differences(tokenizer, contents, original, original.entries, aliases)
        findings += first_fault("vocabulary", faults, f"{extent} equal")
        findings.coverage += Counter({"vocabulary entries": entries, "merges": merges})
    findings += compare_special_tokens(tokenizer, original, aliases)
    findings += compare_decoding(tokenizer, contents.tokens, original)
    if settings := _settings(tokenizer, original):
        faults = (
            f"{key} is {ours!r}, and the original's is {theirs!r}"
            for key, (ours, theirs) in settings.items()
            if ours != theirs
        )
        agreement = f"{len(settings)} values as in the original"
        findings += first_fault("tokenizer config", faults, agreement)
    findings += compare_files(tokenizer, contents.tokens, original)
    return findings


def _differences(
    tokenizer: Any, ours: Contents, original: Vocabulary, entries: Listing, aliases: Aliases | None
) -> Iterator[str]:
    """Each comparison takes for granted that those before it found nothing."""
    size, tokens = entries.count, ours.tokens
    names = tokens[:size]
    if original.is_unused is not None:
        for index in np.flatnonzero(original.is_unused[: len(names)]).tolist():
            names[index] = _without_unused_mark(names[index], index)
    yield from differences(names, entries, "id {}".format)

    # A tokenizer that decodes a longer dictionary than it encodes has placeholders for those ids.
    further = [n for n in range(size, len(tokens)) if tokens[n] != f"(unused {n})"]
    further.sort(key=lambda index: tokens[index] or "")
    yield from _alias_differences([tokens[n] for n in further], original, size, aliases)
    if original.scores is not None:
        yield from _score_differences(ours, [*range(size), *further], original.scores)
    if original.merges is not None:
        merges = ours.merges or []
        merges = live_merges(merges) if original.has_only_live_merges else merges
        yield from differences(merges, original.merges, "merge {}".format)
    for example in original.encodings:
        if (ids := bare_ids(tokenizer, example.text, aliases)) != example.ids:
            yield (
                f"{example.text[:TEXT_SHOWN]!r} ({len(example.text)} characters) gives "
                f"{ids[:IDS_SHOWN]} for the original's {example.ids[:IDS_SHOWN]}"
            )


def _without_unused_mark(token: str | None, index: int) -> str | None:
    mark = f"(unused {index})"
    return "" if token == mark else token and token.removesuffix(f" {mark}")


def _alias_differences(
    tokens: Sequence[str | None], original: Vocabulary, size: int, aliases: Aliases | None
) -> Iterator[str]:
    if original.aliases is None or not original.aliases.count:
        if tokens:
            yield f"{tokens[0]!r:.{TEXT_SHOWN}} has an id past the original's {size:,} entries"
        return
    yield from differences(tokens, original.aliases, "in sorted order, alias {} of <unk>".format)
    if aliases is None or aliases.first != size:
        yield f"the ids from {size} on do not stand for <unk>"


def _score_differences(ours: Contents, ids: Sequence[int], original: Scores) -> Iterator[str]:
    if ours.scores is None:
        yield "the original segments by unigram scores, and this tokenizer has none"
        return
    scores = np.array(ours.scores, np.float32)[ids]

    def place(at: int) -> str:
        return f"the score of id {ids[at]} ({ours.tokens[ids[at]]!r:.{TEXT_SHOWN}})"

    yield from differences(listed_scores(scores, original.is_scored), original.values, place)
    if original.ceiling is not None:
        for at in np.flatnonzero(~original.is_scored & (scores > original.ceiling)).tolist():
            yield f"{place(at)} is {scores[at]}, so that text may be cut into it"


def _settings(tokenizer: Any, original: Vocabulary) -> dict[str, tuple[Any, Any]]:
    """Ours and the original's, by name."""
    settings = {
        key: (getattr(tokenizer, key, tokenizer.init_kwargs.get(key)), value)
        for key, value in original.options.items()
    }
    if original.max_length is not None:
        lengths = (tokenizer.model_max_length, original.max_length)
        ours, theirs = (length if length < UNLIMITED else "unlimited" for length in lengths)
        settings["model_max_length"] = (ours, theirs)
    if original.inputs:
        # `pad` and the data collators take the first name for that of the ids.
        settings["the first of model_input_names"] = (tokenizer.model_input_names[0], "input_ids")
        returned = tokenizer("a")
        settings |= {
            f"returning {name}": (name in returned, wanted)
            for name, wanted in original.inputs.items()
        }
    if original.inputs.get("token_type_ids") is False:  # a user may still ask for them
        rows = (tokenizer(*text, return_token_type_ids=True) for text in (["a"], ["a", "b"]))
        settings["the highest token type"] = (max(max(row["token_type_ids"]) for row in rows), 0)
    return settings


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
