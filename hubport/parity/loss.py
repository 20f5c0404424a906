"""The loss of `model(**batch, labels=…)` against the original's cross-entropy."""

import inspect
import math
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import torch

from hubport.formats.tensor import Array
from hubport.parity.findings import Findings
from hubport.parity.objectives import BY_AUTO_CLASS, Objectives
from hubport.parity.outputs import RELATIVE_TOLERANCE, UNSTABLE_REACH
from hubport.parity.report import Check, cause_of
from hubport.parity.rounding import NUDGED_RUNS, nudged, widened
from hubport.parity.target import Target
from hubport.reference.workers import devices
from hubport.reference.workers.losses import IGNORED, Loss, cross_entropy
from hubport.reference.workers.recording import Recording, as_array

if TYPE_CHECKING:  # a bundle's recording comes through here too, and needs no transformers
    from hubport.parity.converted import ConvertedModel

CAUSE_SHOWN = 120
OBJECTIVE_KEYS = frozenset({"problem_type", "ctc_loss_reduction"})
"""A user who sets one of these asks for another loss than the original's."""


def with_losses(recording: Recording, target: Target) -> Recording:
    """Add the loss that follows from the recorded logits, before the evidence thins those."""
    derive = BY_AUTO_CLASS.get(target.auto_class)
    if recording.losses or derive is None or OBJECTIVE_KEYS.intersection(target.overridden):
        return recording
    for number, batch in enumerate(recording.batches):
        loss = derive(Objectives(number, batch, recording.config))
        if loss and math.isfinite(loss.value):
            return replace(recording, losses=[loss])
    return recording


def compare_loss(model: "ConvertedModel", recording: Recording) -> Findings:
    findings = Findings()
    for loss in recording.losses:
        findings += LossComparison(model, recording, loss).findings()
    return findings


def as_tensors(arrays: Mapping[str, Array], module: Any) -> dict[str, torch.Tensor]:
    """Copies, because FSMT writes to its inputs."""
    return {
        name: devices.tensor(a.astype(np.float32 if a.dtype.kind == "f" else a.dtype), module)
        for name, a in arrays.items()
    }


@dataclass(frozen=True)
class Remedy:
    """A way to get the right loss out of a class that does not give it."""

    fault: str
    advice: str
    compute: Callable[[], float]


class LossComparison:
    def __init__(self, model: "ConvertedModel", recording: Recording, loss: Loss) -> None:
        self._model, self._module, self._loss = model, model.module, loss
        self._name = type(model.module).__name__
        self._is_source_class = recording.is_same_class
        self._is_teacher_forced = model.target.auto_class not in BY_AUTO_CLASS
        self._start = getattr(model.module.config, "decoder_start_token_id", None)
        self._batch = recording.batches[loss.batch]
        self._inputs = {
            name: array[loss.rows]
            for name, array in model.inputs_of(self._batch, recording).items()
            if not (self._is_teacher_forced and name.startswith("decoder_"))
        }
        # An error in the logits moves a loss by at most twice as much.
        self._tolerance = 2 * RELATIVE_TOLERANCE * max(loss.scale, abs(loss.value))

    def findings(self) -> Findings:
        accepted = inspect.signature(self._module.forward).parameters
        if self._is_source_class and self._loss.labels.keys() - accepted:
            return Findings()  # such as a distilled DeiT, which is only for inference
        value, outcome = self._attempt(self._as_it_is)
        if self._agrees(value):
            return self._found(value)
        measured = f"With labels=, {self._name} {outcome}"
        for remedy in self._remedies():
            if self._agrees(remedied := self._attempt(remedy.compute)[0], remedy.compute):
                findings = self._found(remedied, f"with a remedy, as the class {remedy.fault}")
                findings.warnings.append(f"{measured}. The class {remedy.fault}. {remedy.advice}")
                return findings
        if self._agrees(value, self._as_it_is):
            return self._found(value)
        if self._is_source_class and (math.isnan(value) or not self._is_teacher_forced):
            # The logits are proved, and the config is the source's: only the class is left.
            warning = (
                f"{measured}. The class has its own definition of the loss, or of the labels: "
                "read its documentation before fine-tuning."
            )
            return Findings(warnings=[warning])
        return Findings.of("loss", False, f"labels= {outcome}")

    def _attempt(self, compute: Callable[[], float]) -> tuple[float, str]:
        """The loss, or NaN if there is none, and what happened in words."""
        expected = f"where the original's logits give a loss of {self._loss.value:.6g}"
        try:
            value = compute()
        except torch.OutOfMemoryError:
            raise
        except Exception as error:
            return math.nan, f"raises an error ({cause_of(error)[:CAUSE_SHOWN]}) {expected}"
        return value, f"gives {value:.6g} {expected}"

    def _agrees(self, value: float, again: Callable[[], float] | None = None) -> bool:
        """With `again`, a loss may be further off where float32's rounding alone moves it."""
        error = abs(value - self._loss.value)
        if error <= self._tolerance or again is None or not math.isfinite(error):
            return error <= self._tolerance
        return any(error <= UNSTABLE_REACH * abs(other - value) for other in self._rounded(again))

    def _rounded(self, compute: Callable[[], float]) -> Iterator[float]:
        """The same loss, with other rounding."""
        ways = [nudged(self._module, seed) for seed in range(NUDGED_RUNS)]
        takes_ids = all(array.dtype.kind != "f" for array in self._inputs.values())
        if takes_ids:
            ways.append(widened(self._module))
        for way in ways:
            with way:
                value = compute()
            yield value

    def _found(self, value: float, how: str = "") -> Findings:
        error, detail = abs(value - self._loss.value), f"{value:.6g} {how}".strip()
        if error > self._tolerance:
            detail += f" for the original's {self._loss.value:.6g}, and unstable in float32"
            check = Check(name="loss", passed=True, detail=detail)
        else:
            check = Check(
                name="loss", passed=True, detail=detail, error=error, tolerance=self._tolerance
            )
        labels = sum(int((each != IGNORED).sum()) for each in self._loss.labels.values())
        return Findings([check], coverage=Counter(labels=labels))

    def _remedies(self) -> Iterator[Remedy]:
        """Each corrects only what no file of the folder could, so none hides a fault there."""
        if self._has_unbarred_outputs():
            yield Remedy(
                "has no bias to bar the outputs that the original lacks",
                f"Leave the logits from {self._original_width} up out of the loss.",
                self._with_outputs_barred,
            )
        if self._is_teacher_forced and self._start is not None:
            yield Remedy(
                "does not make its decoder's input from the labels as the original does",
                "Pass decoder_input_ids: the decoder_start_token_id, then all labels but the last.",
                self._with_decoder_inputs,
            )
        if self._is_teacher_forced and self._is_source_class:
            yield Remedy(
                "has another loss than the cross-entropy of its logits",
                "Compute that yourself, as with the Trainer's compute_loss_func.",
                self._from_logits,
            )

    def _as_it_is(self) -> float:
        return float(self._forward().loss)

    def _with_outputs_barred(self) -> float:
        def bar(_: object, __: object, logits: torch.Tensor) -> None:
            logits[..., self._original_width :] = -math.inf

        with self._module.get_output_embeddings().register_forward_hook(bar):
            return self._as_it_is()

    def _with_decoder_inputs(self) -> float:
        labels = self._loss.labels["labels"]
        shifted = np.column_stack([np.full(len(labels), self._start), labels[:, :-1]])
        shifted[labels == IGNORED] = self._module.config.pad_token_id
        return float(self._forward(decoder_input_ids=shifted).loss)

    def _from_logits(self) -> float:
        labels, logits = self._loss.labels["labels"], as_array(self._forward().logits)
        return cross_entropy(logits[labels != IGNORED], labels[labels != IGNORED])

    def _forward(self, **more: Array) -> Any:
        arrays = {**self._inputs, **self._loss.labels, **more}
        tensors = as_tensors(arrays, self._module)
        problem_type = self._module.config.problem_type
        try:
            with torch.no_grad(), _checking_ids(self._module):
                return self._module(**tensors, return_dict=True)
        finally:  # a classifier that has none infers one from the labels, and keeps it
            self._module.config.problem_type = problem_type

    def _has_unbarred_outputs(self) -> bool:
        projection = self._module.get_output_embeddings()
        return (
            isinstance(projection, torch.nn.Linear)
            and projection.bias is None
            and not hasattr(self._module, "final_logits_bias")
            and "logits" in self._batch.outputs
            and projection.out_features > self._original_width
        )

    @property
    def _original_width(self) -> int:
        return self._batch.outputs["logits"].shape[-1]


@contextmanager
def _checking_ids(model: torch.nn.Module) -> Iterator[None]:
    """FSMT feeds source ids to its decoder. An id beyond a table would disable a GPU for good."""

    def check(table: Any, inputs: tuple[torch.Tensor, ...]) -> None:
        if inputs and (inputs[0] >= table.num_embeddings).any():
            raise IndexError("an id is beyond the embedding's last row")

    with ExitStack() as hooks:
        for module in model.modules():
            if type(module) is torch.nn.Embedding:
                hooks.enter_context(module.register_forward_pre_hook(check))
        yield
