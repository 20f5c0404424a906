"""A bundle's class built from the converted folder, against the same class built from the file."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.torch import load_file

from hubport.errors import UsageError
from hubport.formats.safetensors_file import WEIGHTS_NAME
from hubport.parity import memory
from hubport.parity.findings import Findings
from hubport.parity.outputs import Tables, compare_output
from hubport.parity.report import Check, Report, failing_as
from hubport.recipe import Recipe
from hubport.reference.workers import user_code, wire
from hubport.reference.workers.devices import Device, beside
from hubport.reference.workers.mapped_class import MappedClass
from hubport.reference.workers.recording import Batch, Recording
from hubport.sources.bundle import Bundle
from hubport.sources.bundle.loading import arguments_of, filled
from hubport.targets.library import Compare


def comparison_for(recipe: Recipe, **_: Any) -> Compare:
    flag, name = "--class", str(recipe.model_class)
    try:
        model_class = user_code.import_named(wire.locate(name), Path.cwd())
        flag, name = "--inputs", str(recipe.inputs)
        calls = user_code.make_calls(wire.locate(name), Path.cwd())
    except Exception as error:  # it is the user's code, and may fail in any way
        raise UsageError(f"{flag} {name}: {type(error).__name__}: {error}") from error
    return lambda folder, _, original, on: _judge(model_class, calls, folder, original(), on)


def _judge(
    model_class: Any, calls: list[Any], folder: Path, recording: Recording, device: Device
) -> Report:
    findings, model = Findings(), None
    with failing_as("weights", findings.checks, folder), user_code.seeded():
        model = _build(model_class, folder)
        findings += Findings.of("weights", True, "none missing, none left over")
    if model is not None:
        with failing_as("outputs", findings.checks, folder):
            ours, theirs = device.run(model, lambda: _tables(model, calls)), recording.tables()
            if ours.keys() != theirs.keys():
                raise ValueError(f"only one side returns {min(ours.keys() ^ theirs.keys())}")
            if theirs.keys() <= {user_code.CHECKSUMS}:
                raise ValueError("the model returns no numbers to compare")
            findings.checks += [_compare(name, ours[name], theirs[name]) for name in theirs]
    return findings.about("weights").report(recording, device.name)


def _build(model_class: Any, folder: Path) -> Any:
    """The file is mapped, since a copy of its tensors beside the model might not fit."""
    construct = partial(model_class, **arguments_of(Bundle.in_folder(folder)))
    weights = load_file(folder / WEIGHTS_NAME)
    if not memory.is_too_large(folder):
        return filled(construct(), weights)
    on_disk = MappedClass(construct, memory.new_spill())
    on_disk.load(weights)
    return on_disk.model.eval()


def _tables(model: Any, calls: list[Any]) -> dict[str, list[Any]]:
    batches = [Batch({}, user_code.run(model, call)) for call in beside(calls, model)]
    return Recording("", [], batches).tables()


def _compare(name: str, ours: Tables, theirs: Tables) -> Check:
    pairs = list(zip(ours, theirs, strict=True))
    if any(table.dtype.kind not in "fc" for table in theirs):
        wrong = sum(int(np.sum(a != b)) if a.shape == b.shape else b.size for a, b in pairs)
        total = sum(table.size for table in theirs)
        detail = f"{total - wrong} of {total} equal"
        return Check(name=name, passed=not wrong, detail=detail, error=float(wrong), tolerance=0.0)
    # An infinity that both sides give, such as a masked logit, is agreement. A NaN never is.
    alike = [np.isinf(b) & (a == b) if a.shape == b.shape else False for a, b in pairs]
    return compare_output(
        name,
        [np.where(same, 0, a) for same, a in zip(alike, ours, strict=True)],
        [np.where(same, 0, b) for same, b in zip(alike, theirs, strict=True)],
    )
