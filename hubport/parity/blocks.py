"""The first block in which two models of one class part ways on the same input."""

from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

import torch

from hubport.formats.tensor import Array
from hubport.parity.converted import ConvertedModel
from hubport.parity.outputs import compare_output
from hubport.parity.target import Target
from hubport.reference.workers.images import Sample
from hubport.reference.workers.recording import Recording, as_array


def first_differing_block(
    folder: Path, right: Path, target: Target, recording: Recording
) -> str | None:
    """The models are loaded one after the other, so that only one takes memory."""
    ours, theirs = (_trace(each, target, recording) for each in (folder, right))
    differing = (
        name
        for (batch, name), sample in theirs.items()
        if (batch, name) in ours and not compare_output(name, [ours[batch, name]], [sample]).passed
    )
    return next(differing, None)


def _trace(folder: Path, target: Target, recording: Recording) -> dict[tuple[int, str], Array]:
    """A sample of what each block returns for each batch, in the order in which they finish."""
    model = ConvertedModel(folder, target)
    samples: dict[tuple[int, str], Array] = {}

    def note(key: tuple[int, str], _block: Any, _inputs: Any, result: Any) -> None:
        result = result[0] if isinstance(result, tuple) else result
        if torch.is_tensor(result) and result.is_floating_point() and result.numel():
            samples.setdefault(key, Sample.of(as_array(result)).values[None])

    for number, batch in enumerate(recording.batches):
        with ExitStack() as hooks:
            for name, block in model.module.named_modules():
                hooks.enter_context(block.register_forward_hook(partial(note, (number, name))))
            if batch.outputs:
                model.run(model.inputs_of(batch, recording), batch.outputs, "float32")
    return samples
