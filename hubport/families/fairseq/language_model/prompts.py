"""The prompt with which BioGPT's fine-tunes follow a text, and the symbols that it adds."""

from dataclasses import replace

from hubport.sdk import Draft
from hubport.sdk.fairseq import FairseqCheckpoint, layers
from hubport.sdk.tokenizers import Framing

PROMPT_TASK = "language_modeling_prompt"


def with_prompt(
    framing: Framing, checkpoint: FairseqCheckpoint, draft: Draft
) -> tuple[Framing, tuple[str, ...]]:
    """The framing as the task has it at inference, and all that it appends to the dictionary."""
    options = checkpoint.task
    doubt = f"that {PROMPT_TASK} is BioGPT's task of that name, which is reimplemented"
    draft.hint("task", PROMPT_TASK, doubt)
    separator = (str(options.get("sep_token", "<seqsep>")),) if options.get("prefix") else ()
    if manual := str(options.get("manual_prompt", "")):
        # Its words are ordinary ones, which a tokenizer would have to take for special anywhere.
        place = f"before it, and {separator[0]} after it" if separator else "after it"
        draft.warnings.append(
            f"The tokenizer adds no prompt to a text. Training had the words {manual!r} {place}."
        )
        return replace(framing, tags=separator), (*separator, *manual.split())
    count = options.get("learned_prompt") and layers.count_option(options, "learned_prompt", 1)
    if not count:
        return replace(framing, tags=separator), separator
    pattern = options.get("learned_prompt_pattern", "learned")
    prompt = tuple(f"{pattern}{number + 1}" for number in range(count))
    draft.notes.append(f"The tokenizer adds the learned prompt, {prompt[0]} to {prompt[-1]}.")
    before, after = (prompt, separator) if separator else ((), prompt)
    added = (*separator, *prompt)
    return replace(framing, before=(*framing.before, *before), after=after, tags=added), added
