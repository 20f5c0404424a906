"""The layers that end a head, and what their outputs mean."""

from __future__ import annotations

from typing import Any

from .. import disclosures
from ..recording import Batch
from .graph import Edge, Graph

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

SOFTMAX, SIGMOID, SQUARED_ERROR, HALVES = "softmax", "sigmoid", "squared error", "halves"
_PROBLEM_TYPES = {SOFTMAX: None, SIGMOID: "multi_label_classification", SQUARED_ERROR: "regression"}
_RESHAPES = ("Reshape", "Squeeze", "Transpose", "Cast", "ConcatV2")


def use_of(graph: Graph, logits: Edge) -> str | None:
    """What the loss or the prediction does with a head's logits."""
    readers = graph.readers([logits.node], _RESHAPES)
    ops = {node.op for node in readers}
    if any(n.attr[key].i == 2 for n in readers for key in ("num", "num_split") if key in n.attr):
        return HALVES
    if "Sigmoid" in ops or {"GreaterEqual", "Neg"} <= ops:  # the second is its cross-entropy
        return SIGMOID
    if any("Softmax" in op or op == "ArgMax" for op in ops):
        return SOFTMAX
    of_errors = {n.op for n in graph.readers((n for n in readers if n.op == "Sub"), _RESHAPES)}
    return SQUARED_ERROR if "SquaredDifference" in ops or "Square" in of_errors else None


def finds_spans(use: str | None) -> bool:
    """Whether two outputs for each token are the ends of an answer, and not two labels."""
    return use == HALVES if use else disclosures.hint("task") == "question-answering"


def classifies_texts(batches: list[Batch]) -> bool:
    logits = (batch.outputs["logits"] for batch in batches if "logits" in batch.outputs)
    return any(len(each.shape) == 2 for each in logits)


def problem_type(use: str | None) -> Any:
    """A text classifier's `problem_type`, from the `use` that its graph makes of the logits."""
    return _PROBLEM_TYPES[use] if use in _PROBLEM_TYPES else disclosures.hint("problem_type")
