"""The folder's image processor or feature extractor, which makes the model's inputs."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import transformers

from hubport.formats.tensor import Array
from hubport.parity.findings import Findings
from hubport.parity.no_code import AS_DATA
from hubport.parity.outputs import compare_output, label_of
from hubport.parity.report import Check
from hubport.parity.settings import compare_settings
from hubport.reference.workers.images import RAW_ROWS, Images, Media, Sample, model_input
from hubport.reference.workers.recording import Batch, Recording, Speech


def load_processor(folder: Path, media: Media | Speech) -> Any:
    if isinstance(media, Images):
        # With Pillow, so that the verdict does not depend on whether torchvision is installed.
        return transformers.AutoImageProcessor.from_pretrained(folder, backend="pil", **AS_DATA)
    if isinstance(media, Speech) and media.spellings:  # it transcribes, and so has a tokenizer
        return transformers.AutoProcessor.from_pretrained(folder, **AS_DATA)
    return transformers.AutoFeatureExtractor.from_pretrained(folder, **AS_DATA)


def with_processed_inputs(batch: Batch, recording: Recording, folder: Path) -> Batch:
    """The batch with what the folder's processor makes of its pictures or sounds."""
    media = recording.images or recording.sounds
    if media is None or RAW_ROWS not in batch.inputs:
        return batch
    inputs = dict(batch.inputs)
    processed = media.through(load_processor(folder, media))
    return replace(batch, inputs=model_input(processed, inputs.pop(RAW_ROWS)) | inputs)


def compare_processor(folder: Path, recording: Recording) -> Findings:
    """What it makes of the pictures or sounds, against what the original's made of them."""
    media = recording.images or recording.sounds
    if media is None:
        return Findings()
    processor = load_processor(folder, media)
    made = media.through(processor)
    if made.keys() != media.processed.keys():
        raise ValueError(f"it returns {list(made)}, and the original's {list(media.processed)}")
    checks = [_check(name, made[name], samples) for name, samples in media.processed.items()]
    findings = Findings(checks)
    findings.coverage["pictures" if recording.images else "sounds"] = len(next(iter(made.values())))
    findings += compare_settings("processor config", processor, media.settings)
    return findings


def _check(name: str, made: Sequence[Array], originals: Sequence[Sample]) -> Check:
    samples = [Sample.of(array) for array in made]
    for ours, theirs in zip(samples, originals, strict=True):
        if ours.shape != theirs.shape:
            detail = f"have shape {tuple(ours.shape)}; the original's have {tuple(theirs.shape)}"
            return Check(name=label_of(name), passed=False, detail=detail)
    converted, original = ([each.values[None] for each in side] for side in (samples, originals))
    return compare_output(name, converted, original)
