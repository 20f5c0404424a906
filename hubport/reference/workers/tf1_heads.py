"""The outputs that each kind of head gives, and the variables that it is made of."""

from __future__ import annotations

from .tf1_variables import Variables

WORDS = "words"
"""Logits over the vocabulary. They are computed at a few `positions` of each row only."""
SENTENCES = "sentences"
REPLACED = "replaced"
TEXT_TASK = "text task"
TOKEN_TASK = "token task"
POOLER = "pooler"
SPAN_ENDS = ("span start", "span end")
"""ELECTRA answers questions with a layer for each, and BERT with one `TOKEN_TASK` for both."""

_TWO_TOWERS = ("electra", "convbert")
_SINGLE = {
    "masked-lm": WORDS,
    "causal-lm": WORDS,
    "discriminator": REPLACED,
    "classifier": TEXT_TASK,
    "token-classifier": TOKEN_TASK,
    "squad": TOKEN_TASK,
}


def outputs_of(head: str, family: str, variables: Variables) -> dict[str, str]:
    """For each layer that ends a `head`, the name of its output in transformers."""
    if head == "none":
        return {POOLER: "pooler_output"} if variables.has("pooler/dense/kernel") else {}
    if head == "pretraining":
        order = "sop_logits" if family == "albert" else "seq_relationship_logits"
        return {WORDS: "prediction_logits", SENTENCES: order}
    if head == "squad" and family in _TWO_TOWERS:
        return dict(zip(SPAN_ENDS, ("start_logits", "end_logits")))
    return {_SINGLE[head]: "logits"}


def word_scopes(family: str) -> tuple[str, str]:
    """Where the masked-word head keeps its bias, and where its dense layer and norm."""
    if family in _TWO_TOWERS:
        return "generator_predictions", "generator_predictions"
    return "cls/predictions", "cls/predictions/transform"
