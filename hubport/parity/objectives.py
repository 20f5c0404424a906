"""The original's loss on seeded labels, derived from the logits that it recorded."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import torch

from hubport.formats.tensor import Array
from hubport.reference.workers.losses import IGNORED, Loss, cross_entropy, log_softmax, magnitude
from hubport.reference.workers.recording import Batch, Output

ROWS = 2
LARGE_ROW = 2**22
"""From this many logits in a row, a batch of one will do: a vocabulary's projection is slow."""
FRAMES_PER_LABEL = 4
SENTENCE_HEADS = {
    "seq_relationship_logits": "next_sentence_label",
    "sop_logits": "sentence_order_label",
}
"""The second head of a pretraining class, and the argument that takes its labels."""


@dataclass
class Objectives:
    """Each method gives one objective's loss, or None if the batch lacks what that needs."""

    number: int
    batch: Batch
    config: Mapping[str, Any]
    """What the original says of itself."""
    random: np.random.Generator = field(default_factory=lambda: np.random.default_rng(0))

    def tokens(self, name: str = "logits") -> Loss | None:
        """A label for each position: masked language modelling, or tagging."""
        if (output := self._output(name, rank=3)) is None:
            return None
        labels = self.random.integers(output.shape[-1], size=output.shape[:2])
        return self._by_position(output, labels, shift=0)

    def next_tokens(self) -> Loss | None:
        """transformers takes the text itself as labels, and shifts them."""
        ids, output = self.batch.inputs.get("input_ids"), self._output("logits", rank=3)
        if ids is None or output is None or ids.shape != output.shape[:2]:
            return None
        is_text = self.batch.inputs.get("attention_mask", 1) == 1
        labels = np.where(is_text & (ids < output.shape[-1]), ids, IGNORED)
        return self._by_position(output, labels, shift=1)

    def classes(self) -> Loss | None:
        """One class of several for each row."""
        if (output := self._output("logits", rank=2)) is None:
            return None
        return self._one_of_each({"labels": output}, output.rows[:ROWS])

    def by_problem_type(self) -> Loss | None:
        if (output := self._output("logits", rank=2)) is None:
            return None
        logits = output.values[:ROWS].astype(np.float64)
        default = "regression" if logits.shape[1] == 1 else None
        problem = self.config.get("problem_type") or default
        if problem == "regression":
            labels = (logits + self.random.uniform(-1, 1, logits.shape)).astype(np.float32)
            value = np.square(logits - labels).mean()
        elif problem == "multi_label_classification":
            labels = self.random.integers(2, size=logits.shape).astype(np.float32)
            value = _binary_cross_entropy(logits, labels).mean()
        else:
            return self.classes()
        return self._loss(output.rows[:ROWS], {"labels": labels}, value, logits)

    def spans(self) -> Loss | None:
        start, end = (self._output(f"{side}_logits", rank=2) for side in ("start", "end"))
        if start is None or end is None:
            return None
        outputs = {"start_positions": start, "end_positions": end}
        return self._one_of_each(outputs, start.rows[:ROWS])

    def transcripts(self) -> Loss | None:
        """CTC. fairseq's blank is id 0 and its loss a sum, as in transformers by default."""
        if (output := self._output("logits", rank=3)) is None:
            return None
        blank = self.config.get("pad_token_id") or 0
        symbols = np.delete(np.arange(output.shape[-1]), blank)
        row_of = output.rows // output.shape[1]
        rows, frames = (each[:ROWS] for each in np.unique(row_of, return_counts=True))
        lengths = np.maximum(1, frames // FRAMES_PER_LABEL)
        labels = self.random.choice(symbols, (len(rows), lengths.max()))
        labels[np.arange(lengths.max()) >= lengths[:, None]] = IGNORED
        scores = [torch.from_numpy(log_softmax(output.values[row_of == row])) for row in rows]
        reduction = self.config.get("ctc_loss_reduction", "sum")
        value = torch.nn.functional.ctc_loss(
            torch.nn.utils.rnn.pad_sequence(scores),
            torch.from_numpy(labels[labels != IGNORED]),
            torch.from_numpy(frames),
            torch.from_numpy(lengths),
            blank=blank,
            reduction=reduction,
        )
        loss = self._loss(rows, {"labels": labels}, value, output.values)
        terms = frames.sum() if reduction == "sum" else (frames / lengths).mean()
        return replace(loss, scale=loss.scale * float(terms))

    def pretraining(self) -> Loss | None:
        """BERT's and ALBERT's two losses added up, or ELECTRA's."""
        head = next((name for name in SENTENCE_HEADS if name in self.batch.outputs), None)
        if head is None:
            return self._replaced_tokens()
        words, output = self.tokens("prediction_logits"), self._output(head, rank=2)
        if words is None or output is None:
            return None
        sentences = self._one_of_each({SENTENCE_HEADS[head]: output}, np.array(words.rows))
        return replace(
            words,
            labels=words.labels | sentences.labels,
            value=words.value + sentences.value,
            scale=words.scale + sentences.scale,
        )

    def _replaced_tokens(self) -> Loss | None:
        output, mask = self._output("logits", rank=2), self.batch.inputs.get("attention_mask")
        if output is None or mask is None or mask.shape != output.shape:
            return None
        rows, logits = output.rows[:ROWS], output.values[:ROWS].astype(np.float64)
        labels = self.random.integers(2, size=logits.shape)
        value = _binary_cross_entropy(logits, labels)[mask[rows] == 1].mean()
        return self._loss(rows, {"labels": labels}, value, logits)

    def _by_position(self, output: Output, labels: Array, shift: int) -> Loss | None:
        """Only the labels that a recorded position predicts count, `shift` places after it."""
        _, length, width = output.shape
        positions, recorded = np.unique(output.rows, return_index=True)  # some may stand twice
        row_of, place = np.divmod(positions, length)
        place = place + shift
        counts = np.pad(labels, ((0, 0), (0, shift)), constant_values=IGNORED)[row_of, place] >= 0
        if not counts.any():
            return None
        rows, sizes = np.unique(row_of[counts], return_counts=True)
        rows = rows[np.argsort(-sizes, kind="stable")[: ROWS if length * width < LARGE_ROW else 1]]
        counts &= np.isin(row_of, rows)
        where, logits = (row_of[counts], place[counts]), output.values[recorded[counts]]
        kept = np.full_like(labels, IGNORED, dtype=np.int64)
        kept[where] = labels[where]
        return self._loss(rows, {"labels": kept[rows]}, cross_entropy(logits, kept[where]), logits)

    def _one_of_each(self, outputs: Mapping[str, Output], rows: Array) -> Loss:
        """The mean of the outputs' cross-entropies. Each goes by the argument for its labels."""
        tables = {name: o.values[np.searchsorted(o.rows, rows)] for name, o in outputs.items()}
        labels = {name: self.random.integers(t.shape[1], size=len(t)) for name, t in tables.items()}
        value = np.mean([cross_entropy(table, labels[name]) for name, table in tables.items()])
        return self._loss(rows, labels, value, np.array(list(tables.values())))

    def _output(self, name: str, rank: int) -> Output | None:
        output = self.batch.outputs.get(name)
        return output if output and len(output.shape) == rank else None

    def _loss(self, rows: Array, labels: dict[str, Array], value: Any, logits: Array) -> Loss:
        return Loss(self.number, rows.tolist(), labels, float(value), magnitude(logits))


BY_AUTO_CLASS: Mapping[str, Callable[[Objectives], Loss | None]] = {
    "AutoModelForMaskedLM": Objectives.tokens,
    "AutoModelForTokenClassification": Objectives.tokens,
    "AutoModelForCausalLM": Objectives.next_tokens,
    "AutoModelForSequenceClassification": Objectives.by_problem_type,
    "AutoModelForImageClassification": Objectives.by_problem_type,
    "AutoModelForAudioClassification": Objectives.classes,
    "AutoModelForMultipleChoice": Objectives.classes,
    "AutoModelForNextSentencePrediction": Objectives.classes,
    "AutoModelForQuestionAnswering": Objectives.spans,
    "AutoModelForDocumentQuestionAnswering": Objectives.spans,
    "AutoModelForCTC": Objectives.transcripts,
    "AutoModelForPreTraining": Objectives.pretraining,
}


def _binary_cross_entropy(logits: Array, labels: Array) -> Array:
    losses: Array = np.logaddexp(0, logits) - labels * logits
    return losses
