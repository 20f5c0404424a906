"""The image processor or audio feature extractor that a transformers folder has."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any, Sequence

import numpy as np

from .. import disclosures
from ..images import RAW_ROWS, Images, Media, Sample, Sounds, model_input
from ..wire import File
from .config import part_of

ROWS = 2
LONGEST_CAUSE = 120


class Processor:
    """The original's processor, run on seeded pictures or sounds."""

    def __init__(self, processor: Any, media: Media, stated: dict[str, Any]) -> None:
        self.media, self._processed = media, media.through(processor)
        self.input_name = next(iter(self._processed))
        media.processed = {
            name: [Sample.of(array) for array in arrays] for name, arrays in self._processed.items()
        }
        media.settings = {
            key: value
            for key, value in stated.items()
            if isinstance(value, (bool, int, float)) and getattr(processor, key, None) == value
        }

    def raw(self, inputs: dict[str, Any]) -> dict[str, Any]:
        """A batch as it is recorded, with a picture or sound for each row, all of one size."""
        arrays = self._processed[self.input_name][:ROWS]
        alike = [n for n, each in enumerate(arrays) if each.shape == arrays[0].shape]
        others = {name: array for name, array in inputs.items() if name != self.input_name}
        return {**others, RAW_ROWS: np.resize(alike, len(inputs[self.input_name]))}

    def expand(self, inputs: dict[str, Any]) -> dict[str, Any]:
        """A recorded batch as the model takes it."""
        others = {name: array for name, array in inputs.items() if name != RAW_ROWS}
        return {**others, **model_input(self._processed, inputs[RAW_ROWS])}


def load_processor(
    transformers: Any, path: File | None, config: Any, parameters: Sequence[str]
) -> Processor | None:
    """`path` is the processor's settings, and `parameters` are the model's arguments."""
    sees = "pixel_values" in parameters
    if not (path and (sees or {"input_values", "input_features"} & set(parameters))):
        return None
    folder, stated = str(Path(path).parent), json.loads(Path(path).read_bytes())
    options = {"config": config, "trust_remote_code": False}
    try:
        if sees:
            # Pillow did the resizing in version 4. Version 5 would prefer torchvision.
            is_version_4 = transformers.__version__.startswith("4.")
            options.update({"use_fast": False} if is_version_4 else {"backend": "pil"})
            processor = transformers.AutoImageProcessor.from_pretrained(folder, **options)
            channels = getattr(part_of(config, "vision_config", "encoder"), "num_channels", 3)
            images = Images.seeded(channels)
            return Processor(processor, images, stated.get("image_processor", stated))
        extractor = transformers.AutoFeatureExtractor.from_pretrained(folder, **options)
        sounds = Sounds.seeded(extractor.sampling_rate)
        return Processor(extractor, sounds, stated.get("feature_extractor", stated))
    except Exception as error:  # each class fails in a way of its own
        disclosures.assume(
            f"{Path(path).name}, which the original cannot use ({cause_of(error, folder)})"
        )
        return None


def cause_of(error: Exception, folder: str = "") -> str:
    """An error in a few words that are fit to publish."""
    words = " ".join((str(error).replace(folder, ".") if folder else str(error)).split())
    return words[:LONGEST_CAUSE] or type(error).__name__
