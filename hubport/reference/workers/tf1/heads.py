"""The outputs that each kind of head gives, and the variables that it is made of."""

from __future__ import annotations

from typing import Any

from .. import disclosures
from ..recording import Batch
from .graph_facts import HALVES, SIGMOID, SOFTMAX, SQUARED_ERROR
from .variables import Variables

WORDS = "words"
"""Logits over the vocabulary. They are computed at a few `positions` of each row only."""
SENTENCES = "sentences"
REPLACED = "replaced"
LINEAR = "linear"
"""A fine-tuned layer whose name does not say whether it is for texts, tokens or answer spans."""
SQUAD = "squad"
POOLER = "pooler"
SPAN_ENDS = ("span start", "span end")
"""ELECTRA answers questions with a layer for each, and BERT with one, `SQUAD`, for both."""

_PROBLEM_TYPES = {SOFTMAX: None, SIGMOID: "multi_label_classification", SQUARED_ERROR: "regression"}
_TWO_TOWERS = ("electra", "convbert")
_SINGLE = {
    "masked-lm": WORDS,
    "causal-lm": WORDS,
    "discriminator": REPLACED,
    "linear": LINEAR,
    "squad": SQUAD,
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


def finds_spans(use: str | None) -> bool:
    """Whether two outputs for each token are the ends of an answer, and not two labels."""
    return use == HALVES if use else disclosures.hint("task") == "question-answering"


def classifies_texts(batches: list[Batch]) -> bool:
    logits = (batch.outputs["logits"] for batch in batches if "logits" in batch.outputs)
    return any(len(each.shape) == 2 for each in logits)


def problem_type(use: str | None) -> Any:
    """Of a classifier of texts, by the `use` that its graph makes of the logits."""
    return _PROBLEM_TYPES[use] if use in _PROBLEM_TYPES else disclosures.hint("problem_type")


def word_scopes(family: str) -> tuple[str, str]:
    """Where the masked-word head keeps its bias, and where its dense layer and norm."""
    if family in _TWO_TOWERS:
        return "generator_predictions", "generator_predictions"
    return "cls/predictions", "cls/predictions/transform"
