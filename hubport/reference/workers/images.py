"""Pictures and sounds, and what the original's processor makes of them.

A processor's output for a few pictures is larger than all other evidence together. So a recording
holds the raw inputs and a sample of that output, and the judge has the folder's processor make the
model's inputs anew.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Union

import numpy as np

from . import own_inputs
from .packing import packable

RAW_ROWS = "raw_rows"
"""Stands among a batch's inputs for the processor's output: each row's picture or sound."""
VALUES_KEPT = 4096
PICTURE_SIZES = ((61, 43), (401, 523))
"""One for a processor to enlarge and one to shrink. They are odd, so that a crop must round."""
TILE = (19, 23)
"""Noise repeats, so that a picture compresses. Primes are in step with no stride."""
SOUND_LENGTHS = (4000, 4000, 2903)
"""A model gets the first two. The third shows how a batch is padded."""


@packable
@dataclass
class Sample:
    """The shape of an array, and its values at places that only depend on that shape."""

    shape: list[int]
    values: Any

    @classmethod
    def of(cls, array: Any) -> Sample:
        places = np.random.RandomState(0).randint(array.size, size=min(array.size, VALUES_KEPT))
        return cls(list(array.shape), array.reshape(-1)[places].astype(np.float32))


@packable
@dataclass
class Images:
    pixels: list[Any]
    """Bytes, as height × width × channels."""
    processed: dict[str, list[Sample]] = field(default_factory=dict)
    """Each of the processor's outputs, picture by picture. The model gets the first."""
    settings: dict[str, Any] = field(default_factory=dict)
    """The processor's switches and numbers, which its output on pictures may not show."""

    @classmethod
    def seeded(cls, channels: int) -> Images:
        if (own := own_inputs.signal()) is not None:
            return cls([own[..., :channels]])
        random = np.random.RandomState(0)

        def picture(height: int, width: int) -> Any:
            tile = random.randint(0, 256, (*TILE, channels)).astype(np.uint8)
            return tile[np.ix_(np.arange(height) % TILE[0], np.arange(width) % TILE[1])]

        return cls([picture(*size) for size in PICTURE_SIZES])

    def through(self, processor: Any) -> dict[str, list[Any]]:
        """Each picture goes alone, since a processor may leave them at different sizes."""
        from PIL import Image

        # LayoutLMv3's would start Tesseract, to read the words off the picture.
        options = {"apply_ocr": False} if hasattr(processor, "apply_ocr") else {}
        pictures = (Image.fromarray(each) if each.shape[2] == 3 else each for each in self.pixels)
        made = [processor(each, return_tensors="np", **options) for each in pictures]
        return {"pixel_values": [np.asarray(each["pixel_values"][0]) for each in made]}


@packable
@dataclass
class Sounds:
    waveforms: list[Any]
    """16-bit samples."""
    sampling_rate: int
    processed: dict[str, list[Sample]] = field(default_factory=dict)
    settings: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def seeded(cls, sampling_rate: int) -> Sounds:
        """Their mean and variance are far from 0 and 1, so that normalising shows."""
        if (own := own_inputs.signal()) is not None:
            return cls([own], sampling_rate)
        random = np.random.RandomState(0)
        noises = (random.randint(-6000, 9000, length) for length in SOUND_LENGTHS)
        return cls([noise.astype(np.int16) for noise in noises], sampling_rate)

    def through(self, extractor: Any) -> dict[str, list[Any]]:
        # Whisper's pads to the one length that its model takes, unless it is told otherwise.
        options = {} if hasattr(extractor, "n_samples") else {"padding": True}
        sounds = [each.astype(np.float32) / -np.iinfo(np.int16).min for each in self.waveforms]
        made = extractor(sounds, sampling_rate=self.sampling_rate, return_tensors="np", **options)
        return {name: list(made[name]) for name in sorted(made, key=lambda name: "mask" in name)}


Media = Union[Images, Sounds]


def model_input(processed: dict[str, list[Any]], rows: Any) -> dict[str, Any]:
    """The input of a batch whose rows are made of these pictures or sounds."""
    name, arrays = next(iter(processed.items()))
    return {name: np.stack([arrays[row] for row in rows])}
