"""The model after `save_pretrained` and a reload, as every user who fine-tunes it will have it."""

import errno
import os
import shutil
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers

from hubport import private
from hubport.formats.tensor import Array
from hubport.parity import memory
from hubport.parity.converted import ConvertedModel
from hubport.parity.findings import Findings
from hubport.parity.loss import as_tensors
from hubport.parity.no_code import AS_DATA
from hubport.parity.outputs import RELATIVE_TOLERANCE
from hubport.parity.report import cause_of
from hubport.parity.saved_processors import changed_settings, processor_changes
from hubport.reference.workers.recording import Recording
from hubport.scratch import scratch_folder

NAME = "save and reload"
CHANGES_SHOWN = 3
FEWEST_TOKENS = 12
SPARE_DISK = 10**8


def compare_reloaded(model: ConvertedModel, recording: Recording) -> Findings:
    with scratch_folder("hubport-saved-") as folder:
        try:
            findings = _compare(model, recording, folder)
        except torch.OutOfMemoryError:
            raise
        except Exception as error:
            if os.strerror(errno.ENOSPC) in str(error):  # safetensors has an error of its own
                return _unchecked("the disk for temporary files became full")
            findings = Findings.of(NAME, False, cause_of(error, folder, model.folder))
    if findings.passed or not recording.is_same_class or model.target.overridden:
        return findings
    # The class is the source's own, and earlier stages have shown that its config is too.
    warning = (
        "transformers does not give this model back as it was after save_pretrained "
        f"({findings.checks[0].detail}). Check a fine-tuned copy after reloading it."
    )
    return Findings(warnings=[warning])


def _compare(model: ConvertedModel, recording: Recording, folder: Path) -> Findings:
    module = model.module
    module.config.save_pretrained(folder)  # AutoTokenizer reads it
    if changes := list(processor_changes(model, recording, folder)):
        return _found(changes)
    if lack := _lack_of_room(model, folder):
        return _unchecked(lack)
    module.save_pretrained(folder)
    inputs = _one_short_row(model.inputs_of(recording.batches[0], recording))
    changes, drift = _reload(model, inputs, folder)
    unsaved = sorted(private.unsaved_tensors(module))
    if not (changes and unsaved):
        return _found(changes)
    with private.saving_every_tensor(module):
        module.save_pretrained(folder)
    changes, _ = _reload(model, inputs, folder)
    findings = _found(changes, "with a remedy, as the class leaves out tensors")
    findings.warnings.append(
        f"After save_pretrained and a reload, the outputs of {type(module).__name__} are off by "
        f"{drift:.2g} of their scale, because it does not save {' and '.join(unsaved)}. "
        "Set model._keys_to_ignore_on_save = set() after loading."
    )
    return findings


def _unchecked(cause: str) -> Findings:
    warning = (
        f"Saving and reloading the weights was not checked, because {cause}. "
        "Convert on a machine with more to check it."
    )
    return Findings(warnings=[warning])


def _found(changes: list[str], how: str = "") -> Findings:
    detail = f"changed: {'; '.join(changes[:CHANGES_SHOWN])}" if changes else f"unchanged {how}"
    return Findings.of(NAME, not changes, detail.strip())


def _lack_of_room(model: ConvertedModel, folder: Path) -> str | None:
    parameters = model.module.num_parameters()
    needed = memory.needed_for(2 * parameters)  # the copy, and its file if that is in memory too
    if model.is_offloaded or needed > memory.available():
        return f"it takes about {needed / 1e9:.1f} GB of free memory"
    needed = torch.float32.itemsize * parameters + SPARE_DISK
    if needed > shutil.disk_usage(folder).free:
        return f"it takes about {needed / 1e9:.1f} GB of free disk space for temporary files"
    return None


def _reload(
    model: ConvertedModel, inputs: Mapping[str, Array], folder: Path
) -> tuple[list[str], float]:
    """What changed, and how far the outputs moved relative to their scale."""
    before = model.module
    after = getattr(transformers, model.target.auto_class).from_pretrained(
        folder, use_safetensors=True, **AS_DATA
    )
    after.to(before.device)
    drift = max(map(_distance, _outputs(before, inputs), _outputs(after, inputs)))
    changes = [
        *_changed_tensors(before.state_dict(), after.state_dict()),
        *changed_settings("config", before.config, after.config),
    ]
    if before.can_generate():
        configs = before.generation_config, after.generation_config
        changes += changed_settings("generation config", *configs)
    if not drift <= RELATIVE_TOLERANCE:
        changes.append(f"the outputs, by {drift:.1e} of their scale")
    return changes, drift


def _changed_tensors(before: Mapping[str, Any], after: Mapping[str, Any]) -> Iterator[str]:
    """A table that the class computes anew may differ in its last digits."""
    yield from sorted(before.keys() ^ after.keys())
    for name, tensor in before.items():
        if name in after and not _distance(tensor, after[name]) <= RELATIVE_TOLERANCE:
            yield name


def _distance(before: torch.Tensor, after: torch.Tensor) -> float:
    """Relative to each value, or to the median: a barred logit is huge, and must set no scale."""
    if torch.equal(before, after):
        return 0.0
    if before.shape != after.shape:
        return float("inf")
    before, after = before.float().nan_to_num(), after.float().nan_to_num()
    scale = before.abs().clamp(min=max(1.0, float(before.abs().median())))
    return float(((before - after).abs() / scale).max())


def _outputs(module: Any, inputs: Mapping[str, Array]) -> list[torch.Tensor]:
    """A vocabulary's projection, which would take most of the time, sees only the last position."""
    with torch.no_grad(), ExitStack() as hooks:
        if isinstance(projection := module.get_output_embeddings(), torch.nn.Linear):
            hooks.enter_context(
                projection.register_forward_pre_hook(lambda _, x: x[0][..., -1:, :])
            )
        results = module(**as_tensors(inputs, module), return_dict=True)
    return [value for value in results.values() if torch.is_tensor(value)]


def _one_short_row(inputs: Mapping[str, Array]) -> dict[str, Array]:
    """Both models get the same, so a text may lose its padding, which saves most of the time."""
    mask = inputs.get("attention_mask")
    if mask is None or mask.ndim != 2 or any(a.shape != mask.shape for a in inputs.values()):
        return {name: array[:1] for name, array in inputs.items()}
    row = mask.sum(axis=1).argmin()
    length = max(FEWEST_TOKENS, np.flatnonzero(mask[row]).max(initial=0) + 1)
    return {name: array[[row], :length] for name, array in inputs.items()}
