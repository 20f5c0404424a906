"""Which file is the dictionary of an encoder, or of a decoder."""

import glob
from contextlib import suppress
from pathlib import Path

from hubport.sdk import Draft, SourceError, are_alike
from hubport.sdk.fairseq import FairseqCheckpoint
from hubport.sdk.tokenizers import Dictionary

_JOINT_NAMES = ("input0/dict.txt", "dict.txt", "dict.input0.txt", "dictionary.txt")
_SHARED_NAMES = (*_JOINT_NAMES, "model_dict*.txt", "*dict*.txt")


def find_dictionary(draft: Draft, language: str | None, rows: int, *, is_shared: bool) -> Path:
    """A size alone never picks between two files that could be swapped."""
    companions, names = draft.companions, _SHARED_NAMES if is_shared else _JOINT_NAMES
    if language:
        own = f"dict.{language}.txt"
        return companions.require(glob.escape(own), *names, what=own)
    path = companions.find(*names) or _only_one_of_size(companions.find_all("dict.*.txt"), rows)
    return path or companions.require(*names, what="a dictionary that fits")


def peek_at_dictionary(checkpoint: FairseqCheckpoint, draft: Draft, rows: int) -> Dictionary | None:
    """The source's, before the direction is known. Faults are named when it is read for good."""
    language = draft.settings.get("source_lang") or checkpoint.task.get("source_lang")
    if draft.recipe.wants_tokenizer and "/" not in str(language):
        with suppress(SourceError):
            path = find_dictionary(draft, language and str(language), rows, is_shared=True)
            return Dictionary.read(path)
    return None


def _only_one_of_size(candidates: list[Path], rows: int) -> Path | None:
    fitting = [path for path in candidates if len(Dictionary.read(path)) == rows]
    if not all(are_alike(fitting[0], other) for other in fitting[1:]):
        raise SourceError(
            "the checkpoint does not record its languages, and "
            f"{' and '.join(path.name for path in fitting)} are of one size",
            hint="--set source_lang=… --set target_lang=…",
        )
    return next(iter(fitting), None)
