"""The remedies that fine-tuning needs where no transformers class does without, and their warnings.

They travel as JSON under the keys below, and the card makes its fine-tuning snippet from them.
"""

from collections.abc import Iterator, Mapping
from dataclasses import asdict
from typing import Any

from hubport.parity.target import Target

ALIASES = "aliases"
"""`first` and `unk`: a label from the first alias up must become the unknown token."""
BAR_OUTPUTS_FROM = "bar_outputs_from"
"""The first output that the original lacks, where the class has no bias to bar it."""
DECODER_INPUTS = "decoder_inputs"
"""The class does not make the original's decoder input from labels."""
SAVE_POSITIONS = "save_positions"
"""The class leaves its position tables out when it is saved."""
TARGET_TOKENIZER = "target_tokenizer"
"""The subfolder of the tokenizer for labels."""

_MASKED, _CAUSAL, _SEQ2SEQ = "AutoModelForMaskedLM", "AutoModelForCausalLM", "AutoModelForSeq2SeqLM"
_SEE_CARD = "The card's fine-tuning snippet does so."


def alias_remedies(target: Target) -> dict[str, Any]:
    """Aliases are harmless as inputs. They matter where a text's ids are also its labels."""
    labelled = {_MASKED: target.aliases, _CAUSAL: target.aliases, _SEQ2SEQ: target.target_aliases}
    if (aliases := labelled.get(target.auto_class)) is None:
        return {}
    if target.auto_class == _CAUSAL:  # neither XGLM nor OPT has an output bias
        return {ALIASES: asdict(aliases), BAR_OUTPUTS_FROM: aliases.first}
    return {ALIASES: asdict(aliases)}


def warnings_for(remedies: Mapping[str, Any], target: Target) -> list[str]:
    return [f"{warning} {_SEE_CARD}" for warning in _warnings(remedies, target)]


def _warnings(remedies: Mapping[str, Any], target: Target) -> Iterator[str]:
    if remedies.get(SAVE_POSITIONS):
        yield (
            "save_pretrained and the Trainer's checkpoints lose this model's position tables: the "
            "class leaves them out, and a reload puts other ones in their place, which ruins the "
            "outputs. Set model._keys_to_ignore_on_save = set() after every load."
        )
    if remedies.get(DECODER_INPUTS):
        yield (
            "labels= alone gives a wrong loss or an error: the class does not feed its decoder as "
            "the original was trained, and DataCollatorForSeq2Seq does not mend that. To "
            "fine-tune, pass decoder_input_ids too: the decoder_start_token_id, then all labels "
            "but the last."
        )
    if subfolder := remedies.get(TARGET_TOKENIZER):
        yield (
            "tokenizer(text_target=...) gives wrong labels, because the tokenizer encodes every "
            "text as a source (it does decode what the model generates). To fine-tune, encode "
            f'targets with the tokenizer in subfolder="{subfolder}".'
        )
    if aliases := remedies.get(ALIASES):
        warning = (
            f"The ids from {aliases['first']} up are aliases of <unk>, which the model never "
            "predicts, so a label among them spoils the loss, and so does label smoothing. To "
            f"fine-tune, turn such labels into <unk> ({aliases['unk']})"
        )
        if target.auto_class == _MASKED:
            warning += ", and draw the collator's random replacements from the ids below them"
        yield f"{warning}."
    if first := remedies.get(BAR_OUTPUTS_FROM):
        yield (
            f"The loss from labels= is too high: the logits from {first} up repeat that of <unk>, "
            "and the class has no bias to lower them. To fine-tune or to measure perplexity, "
            "leave them out of the softmax."
        )
