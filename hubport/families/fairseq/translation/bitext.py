"""The vocabularies of an encoder and a decoder, and the tokenizers that they make."""

from dataclasses import dataclass

from hubport.sdk import TARGET_FOLDER, Draft, SourceError, fine_tuning
from hubport.sdk.fairseq import FairseqCheckpoint
from hubport.sdk.fairseq.stack import Stack, shares_all
from hubport.sdk.fairseq.vocabulary import Vocabulary, read_vocabulary
from hubport.sdk.tokenizers import Framing, Tokenizer, decoding_as

from .dictionaries import find_dictionary
from .directions import Direction
from .sides import files_of_side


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
    is_shared = shares_all(checkpoint) or bool(direction.added)

    def read(side: Stack, framing: Framing, language: str | None) -> tuple[Vocabulary, Tokenizer]:
        return read_vocabulary(
            checkpoint,
            draft,
            direction.dictionary
            or find_dictionary(draft, language, side.rows, is_shared=is_shared),
            rows=side.rows,
            added=direction.added,
            max_length=side.max_length,
            framing=framing,
            language=language,
            reads_tags=True,
        )

    with files_of_side(draft, 0, direction, is_shared=bool(is_shared)):
        reads, encoder = read(source, direction.source, direction.source_language)
    with files_of_side(draft, 1, direction, is_shared=bool(is_shared)):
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
    if tags := reads.typed_tags:
        draft.warnings.append(
            "Start each text with its language tags, as in training. IndicTrans2 takes the "
            f"source's and then the target's, as in '{tags[0]} {tags[-1]} Text', and expects text "
            "that its own scripts have normalised and transliterated, which no tokenizer here does."
        )
    if not is_one:
        draft.files.update({f"{TARGET_FOLDER}/{n}": file for n, file in decoder.files.items()})
        draft.fine_tuning[fine_tuning.TARGET_TOKENIZER] = TARGET_FOLDER
        draft.notes.extend(f"Target: {note}" for note in decoder.notes if note not in encoder.notes)
    starts_with_last_label = direction.target.after[-1:] == (direction.start,)
    return Bitext(reads, writes, is_joint, not is_one, starts_with_last_label)
