"""The vocabularies of an encoder and a decoder, and the tokenizers that they make."""

import glob
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from hubport.sdk import TARGET_FOLDER, Draft, SourceError, are_alike, fine_tuning
from hubport.sdk.fairseq import FairseqCheckpoint
from hubport.sdk.fairseq.stack import Stack, shares_all
from hubport.sdk.fairseq.vocabulary import Vocabulary, read_vocabulary
from hubport.sdk.tokenizers import Dictionary, Framing, Tokenizer, decoding_as

from .directions import Direction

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
    is_shared = shares_all(checkpoint) or direction.added
    names = (*_JOINT_NAMES, "model_dict*.txt", "*dict*.txt") if is_shared else _JOINT_NAMES

    def read(side: Stack, framing: Framing, language: str | None) -> tuple[Vocabulary, Tokenizer]:
        return read_vocabulary(
            checkpoint,
            draft,
            direction.dictionary or _find_dictionary(draft, names, language, side.rows),
            rows=side.rows,
            added=direction.added,
            max_length=side.max_length,
            framing=framing,
            language=language,
        )

    reads, encoder = read(source, direction.source, direction.source_language)
    writes, decoder = read(target, direction.target, direction.target_language)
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


def _find_dictionary(draft: Draft, names: Sequence[str], language: str | None, rows: int) -> Path:
    """A size alone never picks between two files that could be swapped."""
    companions = draft.companions
    if language:
        own = f"dict.{language}.txt"
        return companions.require(glob.escape(own), *names, what=own)
    path = companions.find(*names) or _only_one_of_size(companions.find_all("dict.*.txt"), rows)
    return path or companions.require(*names, what="a dictionary that fits")


def _only_one_of_size(candidates: list[Path], rows: int) -> Path | None:
    fitting = [path for path in candidates if len(Dictionary.read(path)) == rows]
    if not all(are_alike(fitting[0], other) for other in fitting[1:]):
        raise SourceError(
            "the checkpoint does not record its languages, and "
            f"{' and '.join(path.name for path in fitting)} are of one size",
            hint="--set source_lang=… --set target_lang=…",
        )
    return next(iter(fitting), None)
