"""The layers that end a head, and what their outputs mean."""

from __future__ import annotations

from typing import Any

from .. import disclosures
from ..recording import Batch
from .graph_facts import HALVES, SIGMOID, SOFTMAX, SQUARED_ERROR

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


def finds_spans(use: str | None) -> bool:
    """Whether two outputs for each token are the ends of an answer, and not two labels."""
    return use == HALVES if use else disclosures.hint("task") == "question-answering"


def classifies_texts(batches: list[Batch]) -> bool:
    logits = (batch.outputs["logits"] for batch in batches if "logits" in batch.outputs)
    return any(len(each.shape) == 2 for each in logits)


def problem_type(use: str | None) -> Any:
    """A text classifier's `problem_type`, from the `use` that its graph makes of the logits."""
    return _PROBLEM_TYPES[use] if use in _PROBLEM_TYPES else disclosures.hint("problem_type")
