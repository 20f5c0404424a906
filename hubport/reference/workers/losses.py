"""What the original's training objective gives on some labels.

Only the worker of an encoder and decoder records a loss, because only it knows how the original
makes a decoder's input from labels. `parity/loss.py` derives all others from the recorded logits.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Sequence

import numpy as np

from .packing import packable

IGNORED = -100
"""The label that counts for nothing in transformers."""


@packable
@dataclass
class Loss:
    """The judge runs `model(**inputs, **labels)` on some rows of a batch, and expects `value`.

    It leaves out the batch's `decoder_*` inputs, as a user does: the model makes them from labels.
    """

    batch: int
    """An index into `Recording.batches`."""
    rows: list[int]
    labels: dict[str, Any]
    """Arrays by the name of their argument in transformers, with one entry for each of `rows`."""
    value: float
    scale: float = 1.0
    """The largest magnitude among the logits, which bounds what rounding does to `value`."""

    @classmethod
    def teacher_forced(cls, batch: int, rows: Sequence[int], logits: Any, labels: Any) -> Loss:
        """The mean cross-entropy of a decoder, without label smoothing.

        `rows` are the rows of the batch that the encoder read; `short_rows` picks them.
        `labels`, of shape [len(rows), length], are the original's target ids, framed as it trains
        on them (with the closing symbol and any language tag), and `IGNORED` where they are padded.
        `logits`, of shape [len(rows), length, vocabulary], are the original's, with its decoder fed
        what its own training makes of those labels, so that `logits[r, t]` predicts `labels[r, t]`.
        Both are NumPy arrays.
        """
        counts = labels != IGNORED
        scores = logits[counts]
        return cls(
            batch,
            [int(row) for row in rows],
            {"labels": labels.astype(np.int64)},
            cross_entropy(scores, labels[counts]),
            magnitude(scores),
        )


def short_rows(mask: Any) -> list[int]:
    """The two shortest rows of different lengths: they need padding, and cost little.

    `mask` is that of the targets. Rows of one or two tokens are taken only where all are so short.
    """
    lengths, rows = np.unique(np.asarray(mask).sum(axis=1), return_index=True)
    telling = rows[lengths > 2]
    return [int(row) for row in (telling if len(telling) else rows)[:2]]


def log_softmax(logits: Any) -> Any:
    shifted = logits.astype(np.float64) - logits.max(axis=-1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(axis=-1, keepdims=True))


def cross_entropy(logits: Any, labels: Any) -> float:
    """The mean over a table that has a row of `logits` for each of the `labels`."""
    return float(-log_softmax(logits)[np.arange(len(labels)), labels].mean())


def magnitude(logits: Any) -> float:
    """fairseq bars some outputs with an infinite logit, which adds nothing to a loss."""
    return float(np.abs(logits[np.isfinite(logits)]).max(initial=1.0))
