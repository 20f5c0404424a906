"""The folder's image processor or feature extractor, which makes the model's inputs."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import transformers

from hubport.parity.no_code import AS_DATA
from hubport.reference.workers.images import RAW_ROWS, Images, Media, model_input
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
