"""The vocabularies of an encoder and a decoder, and the tokenizers that they make."""

import glob
from dataclasses import dataclass
from pathlib import Path

from hubport.families.fairseq.translation.directions import Direction
from hubport.sdk import HOW_TO_SUPPLY, TARGET_FOLDER, Draft, SourceError, are_alike, fine_tuning
from hubport.sdk.fairseq import FairseqCheckpoint
from hubport.sdk.fairseq.stack import Stack, shares_all
from hubport.sdk.fairseq.vocabulary import Vocabulary, read_vocabulary
from hubport.sdk.tokenizers import Dictionary, decoding_as

_JOINT_NAMES = ("input0/dict.txt", "dict.txt", "dict.input0.txt", "dictionary.txt")


@dataclass(frozen=True)
class Bitext:
    source: Vocabulary
    target: Vocabulary
    is_joint: bool
    """Whether an id means the same on both sides."""
    has_target_tokenizer: bool = False
    starts_with_last_label: bool = True
    """Whether the decoder starts with the symbol that closes a target text."""


def plan_bitext(
    checkpoint: FairseqCheckpoint, draft: Draft, direction: Direction, source: Stack, target: Stack
) -> Bitext:
    """Add the tokenizers to `draft`."""
    if draft.recipe.wants_tokenizer:
        with draft.refusals.collecting():
            return _with_tokenizers(checkpoint, draft, direction, source, target)
    return Bitext(Vocabulary(source.rows), Vocabulary(target.rows), source.rows == target.rows)


def _with_tokenizers(
    checkpoint: FairseqCheckpoint, draft: Draft, direction: Direction, source: Stack, target: Stack
) -> Bitext:
    paths = _find_dictionaries(checkpoint, draft, direction, source, target)
    (reads, encoder), (writes, decoder) = (
        read_vocabulary(
            checkpoint,
            draft,
            path,
            rows=side.rows,
            added=direction.added,
            max_length=side.max_length,
            framing=framing,
            language=language,
        )
        for path, side, framing, language in zip(
            paths,
            (source, target),
            (direction.source, direction.target),
            (direction.source_language, direction.target_language),
            strict=True,
        )
    )
    is_joint = reads.symbols == writes.symbols
    if direction.added and not is_joint:
        raise SourceError(
            "no tokenizer expresses two dictionaries that differ and both get further symbols",
            hint="--tokenizer none converts the weights alone",
        )
    is_one = encoder.files["tokenizer.json"] == decoder.files["tokenizer.json"]
    draft.files.update(decoding_as(decoder, encoder).files)
    draft.notes.extend(encoder.notes)
    if not is_one:
        draft.files.update({f"{TARGET_FOLDER}/{n}": file for n, file in decoder.files.items()})
        draft.fine_tuning[fine_tuning.TARGET_TOKENIZER] = TARGET_FOLDER
        draft.notes.extend(f"Target: {note}" for note in decoder.notes if note not in encoder.notes)
    starts_with_last_label = direction.target.after[-1:] == (direction.start,)
    return Bitext(reads, writes, is_joint, not is_one, starts_with_last_label)


def _find_dictionaries(
    checkpoint: FairseqCheckpoint, draft: Draft, direction: Direction, source: Stack, target: Stack
) -> list[Path]:
    """A size alone never picks between two files that could be swapped."""
    if direction.dictionary:
        return [direction.dictionary] * 2
    companions = draft.companions
    is_shared = shares_all(checkpoint) or direction.added
    paths = []
    for language, side in (
        (direction.source_language, source),
        (direction.target_language, target),
    ):
        own = [f"dict.{glob.escape(language)}.txt"] if language else []
        joint = [*_JOINT_NAMES, "model_dict*.txt", "*dict*.txt"] if is_shared else _JOINT_NAMES
        path = companions.find(*own, *joint)
        if path is None and language is None:
            path = _only_one_of_size(companions.find_all("dict.*.txt"), side.rows)
        if path is None:
            name = f"dict.{language}.txt" if language else "a dictionary that fits"
            raise SourceError(f"{name} is not beside the checkpoint", hint=HOW_TO_SUPPLY)
        paths.append(path)
    return paths


def _only_one_of_size(candidates: list[Path], rows: int) -> Path | None:
    fitting = [path for path in candidates if len(Dictionary.read(path)) == rows]
    if not all(are_alike(fitting[0], other) for other in fitting[1:]):
        raise SourceError(
            "the checkpoint does not record its languages, and "
            f"{' and '.join(path.name for path in fitting)} are of one size",
            hint="--set source_lang=… --set target_lang=…",
        )
    return next(iter(fitting), None)
